// The cache is shared with huggingface_hub, and has its layout:
//
//   models--OWNER--NAME/blobs/ETAG              the contents
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a relative link to them
//   models--OWNER--NAME/refs/REVISION           the commit that a branch or a tag was last seen at

#include "io/hub.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "io/file.h"
#include "io/http.h"
#include "io/unicode.h"

namespace sculler {
namespace {

namespace fs = std::filesystem;

constexpr size_t kCommitDigits = 40;
constexpr size_t kSha256Digits = 64;

/// The longest that a cached model waits for the hub.
constexpr int64_t kBriefSeconds = 10;

bool is_switched_on(const char* variable) {
  const std::string value = lower_case(environment(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// The folder that a variable names, with a leading ~ expanded, or `otherwise`.
fs::path folder_setting(const char* variable, const fs::path& otherwise) {
  const std::string value = environment(variable);
  if (value.empty()) return otherwise;
  return value.starts_with("~/") ? environment("HOME") + value.substr(1) : value;
}

fs::path hub_home() {
  return folder_setting("HF_HOME",
                        folder_setting("XDG_CACHE_HOME", environment("HOME") + "/.cache") / "huggingface");
}

/// Whether a path stays inside the folder that it is joined to, and has only the letters that the hub allows.
bool is_hub_name(const std::string& name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return !name.empty() && !name.starts_with('/') && name.find("..") == std::string::npos &&
         std::ranges::all_of(name, allowed);
}

bool is_hex(const std::string& text, size_t digits) {
  return text.size() == digits && std::ranges::all_of(text, [](unsigned char c) { return std::isxdigit(c); });
}

/// The names that a file may have, the best first.
using FileChoices = std::vector<std::string>;

struct HubRepository {
  std::string name;
  std::string revision;

  std::string url(const std::string& at, const std::string& file) const {
    return fmt::format("{}/{}/resolve/{}/{}", hub_endpoint(), name, url_escaped(at), file);
  }

  fs::path cache() const {
    std::string folder = "models";
    for (const fs::path& part : fs::path(name)) folder += "--" + part.string();
    return folder_setting("HF_HUB_CACHE", hub_home() / "hub") / folder;
  }

  fs::path reference() const { return cache() / "refs" / revision; }
  fs::path snapshot(const std::string& commit) const { return cache() / "snapshots" / commit; }

  /// The commit that the revision was last seen at.
  std::string cached_commit() const {
    std::error_code ignored;
    return fs::exists(reference(), ignored) ? std::string(trimmed(read_text(reference()))) : revision;
  }

  /// Nothing unless all are there.
  std::vector<std::string> cached_files(const std::string& commit,
                                        const std::vector<FileChoices>& files) const {
    std::vector<std::string> paths;
    std::error_code ignored;
    for (const FileChoices& choices : files) {
      const auto found = std::ranges::find_if(
          choices, [&](const std::string& file) { return fs::exists(snapshot(commit) / file, ignored); });
      if (found == choices.end()) return {};
      paths.push_back(snapshot(commit) / *found);
    }
    return paths;
  }
};

struct HubVersion {
  std::string file;
  std::string commit;
  std::string etag;
};

HttpResponse ask_about(const std::string& url, bool is_brief) {
  HttpRequest request = hub_request(url);
  request.method = "HEAD";
  request.follow_redirects = false;
  request.headers.emplace_back("Accept-Encoding: identity");
  if (is_brief) {
    const int64_t wanted = integer_in(environment("HF_HUB_ETAG_TIMEOUT")).value_or(0);
    request.stall_seconds = wanted > 0 ? std::min(wanted, kBriefSeconds) : kBriefSeconds;
    request.retry = false;
  }
  HttpResponse response = send_request(request);
  // A renamed repository redirects within the hub. A large file redirects elsewhere, and is described here.
  for (int hops = 0; hops < 5 && origin_of(response.redirect) == origin_of(request.url); ++hops) {
    if (!response.header("x-linked-etag").empty() && !response.header("x-repo-commit").empty()) break;
    request.url = response.redirect;
    response = send_request(request);
  }
  return response;
}

HubVersion version_in(const HttpResponse& response, const HubRepository& repository,
                      const std::string& file) {
  if (response.header("x-error-code") == "GatedRepo")
    refuse("{} is gated; accept its terms on the hub, and {}", repository.name, hub_token_advice());
  if (response.status >= 400) {
    refuse("the hub does not give out {} of {} (HTTP {}); check the name, or {} if it is private", file,
           repository.name, response.status, hub_token_advice());
  }
  HubVersion version{file, response.header("x-repo-commit"), response.header("x-linked-etag")};
  if (version.etag.empty()) version.etag = response.header("etag");
  if (version.etag.starts_with("W/")) version.etag.erase(0, 2);
  std::erase(version.etag, '"');
  if (!is_hub_commit(version.commit) || !is_hub_name(version.etag)) {
    fail("{} does not answer as the Hugging Face hub does; check HF_ENDPOINT and any proxy",
         shown_url(hub_endpoint()));
  }
  return version;
}

/// The first of `choices` that the hub has at a revision. With `is_cached`, nothing if the hub does not say.
std::optional<HubVersion> ask_for_version(const HubRepository& repository, const std::string& at,
                                          const FileChoices& choices, bool is_cached) {
  for (const std::string& file : choices) {
    std::string code;
    try {
      const HttpResponse response = ask_about(repository.url(at, file), is_cached);
      code = response.header("x-error-code");
      if (code != "EntryNotFound" && code != "RevisionNotFound")
        return version_in(response, repository, file);
    } catch (const Error& error) {
      if (!is_cached) throw;
      logging::info("Using the cached copy of {}, which may not be the latest: {}", repository.name,
                    error.what());
      return std::nullopt;
    }
    if (code == "RevisionNotFound") refuse("{} on the hub has no revision {}", repository.name, at);
  }
  refuse("{} on the hub has no file {}", repository.name, fmt::join(choices, " or "));
}

void link_snapshot(const fs::path& blob, const fs::path& snapshot) {
  std::error_code error;
  fs::create_directories(snapshot.parent_path(), error);
  fs::create_symlink(blob.lexically_relative(snapshot.parent_path()), snapshot, error);
  // Another process may have made the link first; some file systems have no links.
  if (!fs::exists(snapshot, error)) write_file(snapshot, {map_file(blob).bytes()});
}

std::string fetch_version(const HubRepository& repository, const HubVersion& version) {
  const fs::path blob = repository.cache() / "blobs" / version.etag;
  std::error_code ignored;
  if (!fs::exists(blob, ignored)) {
    logging::info("Downloading {} of {}", version.file, repository.name);
    // The tag of a large file is its SHA-256.
    const Checksum checksum =
        is_hex(version.etag, kSha256Digits) ? Checksum{"sha256", version.etag} : Checksum{};
    download(hub_request(repository.url(version.commit, version.file)), blob, checksum);
  }
  const fs::path path = repository.snapshot(version.commit) / version.file;
  link_snapshot(blob, path);
  return path;
}

std::vector<std::string> hub_files(const std::string& name, const std::vector<FileChoices>& files,
                                   const HubInspection& inspect = {}) {
  const size_t at = name.find('@');
  const HubRepository repository{name.substr(0, at), at == std::string::npos ? "main" : name.substr(at + 1)};
  if (!is_hub_name(repository.name) || !is_hub_name(repository.revision))
    refuse("'{}' does not name a model on the hub; a repository is written owner/name", name);

  const std::string cached_commit = repository.cached_commit();
  std::vector<std::string> cached = repository.cached_files(cached_commit, files);
  if (cached.empty() && hub_is_offline()) {
    refuse("{}{} is not in {}, and HF_HUB_OFFLINE forbids downloading it",
           files.size() == 1 ? files[0][0] + " of " : "", name, repository.cache().string());
  }

  const bool is_settled = !cached.empty() && (hub_is_offline() || is_hub_commit(repository.revision));
  const std::optional<HubVersion> first =
      is_settled ? std::nullopt : ask_for_version(repository, repository.revision, files[0], !cached.empty());
  if (!cached.empty() && (!first || first->commit == cached_commit)) {
    if (inspect) inspect(repository.name + "@" + cached_commit);
    return cached;
  }
  std::vector<std::string> paths{fetch_version(repository, *first)};
  if (inspect) inspect(repository.name + "@" + first->commit);
  for (size_t file = 1; file < files.size(); ++file)
    paths.push_back(
        fetch_version(repository, *ask_for_version(repository, first->commit, files[file], false)));
  // Last, so that a download that fails leaves the earlier model usable.
  if (repository.revision != first->commit) write_text(repository.reference(), first->commit);
  return paths;
}

std::string hub_token() {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = environment("HF_TOKEN");
  const fs::path saved = folder_setting("HF_TOKEN_PATH", hub_home() / "token");
  std::error_code ignored;
  if (token.empty() && fs::exists(saved, ignored)) token = read_text(saved);
  return std::string(trimmed(token));
}

}  // namespace

std::string hub_endpoint() {
  std::string endpoint = environment("HF_ENDPOINT");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint.empty() ? "https://huggingface.co" : endpoint;
}

bool hub_is_offline() { return is_switched_on("HF_HUB_OFFLINE"); }

HttpRequest hub_request(const std::string& url) {
  HttpRequest request{.url = url};
  if (origin_of(url) == origin_of(hub_endpoint()))
    request.token = [](const std::string& /*refused*/) { return hub_token(); };
  return request;
}

std::string hub_token_advice() {
  return is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN"
                                                         : "set HF_TOKEN";
}

bool is_hub_commit(const std::string& revision) { return is_hex(revision, kCommitDigits); }

HubModel hub_model(const std::string& repository, const HubInspection& inspect) {
  const std::vector<std::string> paths =
      hub_files(repository,
                {FileChoices{"config.json"}, FileChoices{"model.safetensors", "pytorch_model.bin"}}, inspect);
  return {paths[0], paths[1]};
}

std::string hub_file(const std::string& repository, const std::string& file) {
  return hub_files(repository, {FileChoices{file}})[0];
}

}  // namespace sculler
