#include "io/remote/aws_auth.h"

#include <re2/re2.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "base/errors.h"
#include "base/system.h"
#include "base/text.h"
#include "io/file.h"
#include "io/http.h"
#include "io/unicode.h"

namespace sculler {
namespace {

/// Amazon has new keys ready five minutes before the old ones expire.
constexpr time_t kKeyRenewalMarginSeconds = 240;

struct Grant {
  std::optional<AwsKeys> keys{};
  std::optional<time_t> expiry{};
};

using AwsProfile = std::map<std::string, std::string>;

std::string variable_or(const char* name, const std::string& otherwise) {
  return environment(name).empty() ? otherwise : environment(name);
}

std::string profile_name() { return variable_or("AWS_PROFILE", "default"); }

/// Its settings in both files, of which the credentials file wins.
AwsProfile read_profile() {
  static const RE2 heading(R"(\[\s*(?:profile\s+)?(.*?)\s*\].*)");
  static const RE2 setting(R"((\w+)\s*[=:]\s*(.*))");
  const std::string folder = environment("HOME") + "/.aws/";
  AwsProfile profile;
  for (const std::string& path : {variable_or("AWS_CONFIG_FILE", folder + "config"),
                                  variable_or("AWS_SHARED_CREDENTIALS_FILE", folder + "credentials")}) {
    std::error_code ignored;
    const std::string text = std::filesystem::exists(path, ignored) ? read_text(path) : "";
    std::string section;
    for (const std::string_view raw : pieces_of(text, "\r\n")) {
      const std::string line(trimmed(raw));
      std::string key;
      std::string value;
      if (RE2::FullMatch(line, heading, &section) || section != profile_name()) continue;
      if (RE2::FullMatch(line, setting, &key, &value)) profile[lower_case(key)] = value;
    }
  }
  return profile;
}

/// From "2030-01-01T00:00:00Z", which may have a fraction of a second or an offset from UTC.
std::optional<time_t> expiry_in(std::string text) {
  RE2::Replace(&text, R"(\.\d+)", "");
  std::tm parts{};
  if (!strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S%z", &parts)) return std::nullopt;
  const long offset = parts.tm_gmtoff;
  return timegm(&parts) - offset;
}

Grant grant_in_json(const std::string& text, std::string_view source) try {
  const nlohmann::json answer = nlohmann::json::parse(text);
  const auto optional = [&](const char* key) {
    return answer.contains(key) && answer[key].is_string() ? answer[key].get<std::string>() : "";
  };
  const std::string id = answer.at("AccessKeyId");
  const std::string secret = answer.at("SecretAccessKey");
  return {AwsKeys{id, secret, optional("SessionToken") + optional("Token")},
          expiry_in(optional("Expiration"))};
} catch (const nlohmann::json::exception&) {
  // The parser's own message would quote the secret.
  fail("{} gave no AWS keys; check it, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", source);
}

Grant grant_of_web_identity(const std::string& token_file, const std::string& role) {
  const std::string form = fmt::format(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}&RoleSessionName={}&WebIdentityToken={}",
      url_escaped(role), url_escaped(variable_or("AWS_ROLE_SESSION_NAME", "sculler")),
      url_escaped(trimmed(read_text(token_file))));
  const std::string endpoint = aws_endpoint("STS");
  const HttpResponse response =
      send_request({.url = endpoint.empty() ? "https://" + aws_host("sts", aws_region()) : endpoint,
                    .method = "POST",
                    .body = form,
                    .follow_redirects = false});
  pugi::xml_document answer;
  answer.load_string(response.body.c_str());
  const pugi::xml_node keys = answer.select_node("//Credentials").node();
  if (!keys) {
    refuse("AWS does not give the role {} for the token in {} (HTTP {}); check the role's trust policy", role,
           token_file, response.status);
  }
  return {AwsKeys{keys.child_value("AccessKeyId"), keys.child_value("SecretAccessKey"),
                  keys.child_value("SessionToken")},
          expiry_in(keys.child_value("Expiration"))};
}

Grant grant_of_command(const std::string& line, std::string_view source) {
  // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): a profile's setting is a shell's line.
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(line.c_str(), "re"), pclose);
  std::string text(1 << 16, '\0');
  text.resize(output ? std::fread(text.data(), 1, text.size(), output.get()) : 0);
  return grant_in_json(text, source);
}

Grant grant_of_profile() {
  AwsProfile profile = read_profile();
  // Assumed roles and single sign-on keep their state where only Amazon's command knows.
  for (const char* key : {"role_arn", "sso_session", "sso_start_url", "login_session"}) {
    if (!profile.contains(key)) continue;
    const std::string line =
        "aws configure export-credentials --format process --profile " + shell_word(profile_name());
    return grant_of_command(line, fmt::format("`{}`", line));
  }
  if (profile.contains("aws_access_key_id"))
    return {AwsKeys{profile["aws_access_key_id"], profile["aws_secret_access_key"],
                    profile["aws_session_token"]}};
  if (profile.contains("credential_process"))
    return grant_of_command(profile["credential_process"], "the profile's credential_process");
  if (profile.empty() && profile_name() != "default")
    refuse("AWS_PROFILE is '{}', which ~/.aws/config and ~/.aws/credentials lack; correct it",
           profile_name());
  return {};
}

Grant grant_of_container() {
  const std::string path = environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  HttpRequest request{
      .url = path.empty() ? environment("AWS_CONTAINER_CREDENTIALS_FULL_URI") : "http://169.254.170.2" + path,
      .follow_redirects = false,
      .use_proxy = false};
  if (request.url.empty()) return {};
  const std::string file = environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token = file.empty() ? environment("AWS_CONTAINER_AUTHORIZATION_TOKEN") : read_text(file);
  if (!token.empty()) request.headers.push_back(fmt::format("Authorization: {}", trimmed(token)));
  return grant_in_json(send_request(request).body, "the container's credentials server");
}

/// The metadata server is asked only where the firmware, or the user, says that there is one.
Grant grant_of_machine() try {
  std::string vendor;
  std::getline(std::ifstream("/sys/class/dmi/id/sys_vendor"), vendor);
  std::string xen_guest;
  std::getline(std::ifstream("/sys/hypervisor/uuid"), xen_guest);
  const bool is_amazons = vendor.starts_with("Amazon") || xen_guest.starts_with("ec2");
  const std::string server =
      variable_or("AWS_EC2_METADATA_SERVICE_ENDPOINT", is_amazons ? "http://169.254.169.254" : "");
  if (server.empty() || lower_case(environment("AWS_EC2_METADATA_DISABLED")) == "true") return {};

  const auto ask = [&](const char* method, const std::string& entry, const std::string& header) {
    return send_request({.url = origin_of(server) + "/latest/" + entry,
                         .method = method,
                         .headers = {header},
                         .follow_redirects = false,
                         .use_proxy = false,
                         .stall_seconds = 2})
        .body;
  };
  const std::string session =
      "X-aws-ec2-metadata-token: " + ask("PUT", "api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60");
  const std::string roles = "meta-data/iam/security-credentials/";
  const std::string role(trimmed(ask("GET", roles, session)));
  return role.empty() ? Grant() : grant_in_json(ask("GET", roles + role, session), "this machine's role");
} catch (const Error& error) {
  fail(
      "cannot get the keys of this machine's role ({}); a container needs a hop limit of 2, and a public "
      "bucket only AWS_EC2_METADATA_DISABLED=true",
      error.what());
}

Grant find_grant() {
  const std::string token_file = environment("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (!token_file.empty()) return grant_of_web_identity(token_file, environment("AWS_ROLE_ARN"));
  for (const auto source : {grant_of_profile, grant_of_container, grant_of_machine}) {
    if (Grant grant = source(); grant.keys) return grant;
  }
  return {};
}

}  // namespace

std::optional<AwsKeys> aws_keys(const std::string& refused) {
  if (const std::string id = environment("AWS_ACCESS_KEY_ID"); !id.empty()) {
    if (environment("AWS_SECRET_ACCESS_KEY").empty())
      refuse("AWS_ACCESS_KEY_ID is set; set AWS_SECRET_ACCESS_KEY too");
    return AwsKeys{id, environment("AWS_SECRET_ACCESS_KEY"), environment("AWS_SESSION_TOKEN")};
  }
  static std::mutex mutex;
  static std::optional<Grant> grant;
  static time_t asked = 0;
  const std::lock_guard lock(mutex);
  const time_t now = std::time(nullptr);
  const bool is_stale =
      grant && grant->expiry && now > std::max(*grant->expiry - kKeyRenewalMarginSeconds, asked + 10);
  if (!grant || is_stale || (grant->keys && grant->keys->id == refused)) {
    grant = find_grant();
    asked = now;
  }
  return grant->keys;
}

std::string aws_region() {
  const std::string region =
      variable_or("AWS_REGION", variable_or("AWS_DEFAULT_REGION", read_profile()["region"]));
  return region.empty() ? "us-east-1" : region;
}

std::string aws_endpoint(const std::string& service) {
  std::string url = variable_or(("AWS_ENDPOINT_URL_" + service).c_str(),
                                variable_or("AWS_ENDPOINT_URL", read_profile()["endpoint_url"]));
  if (!url.empty() && !is_web_address(url))
    refuse("the address for {} begins with neither https:// nor http://; correct AWS_ENDPOINT_URL", service);
  if (url.ends_with('/')) url.pop_back();
  return url;
}

std::string aws_host(const std::string& service, const std::string& region) {
  return fmt::format("{}.{}.amazonaws.com{}", service, region, region.starts_with("cn-") ? ".cn" : "");
}

}  // namespace sculler
