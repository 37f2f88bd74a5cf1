#include "io/hub.h"

#include "io/file.h"
#include "io/storage.h"
#include "support/loopback.h"
#include "support/testing.h"

namespace sculler::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";
constexpr const char* kLaterCommit = "1111111111111111111111111111111111111111";
constexpr const char* kSha256OfAbc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// A hub with the model timm/tiny, whose large file lies on another server.
struct Hub : ::testing::Test {
  void answer(const httplib::Request& request, httplib::Response& response) {
    ++requests;
    token_at_hub = request.get_header_value("Authorization");
    if (request.path.starts_with("/timm/old/"))
      return response.set_redirect("/timm/tiny/" + request.path.substr(10));
    if (!request.path.starts_with("/timm/tiny/resolve/")) {
      response.status = 401;
      return;
    }
    if (status_at_hub) {
      response.status = status_at_hub;
      return;
    }
    const bool is_at_branch = request.path.find("/main/") != std::string::npos;
    const std::string commit = is_at_branch ? branch : request.path.substr(19, 40);
    if (!next_push.empty()) branch = next_push;
    response.set_header("X-Repo-Commit", commit);
    if (request.path.ends_with("/config.json")) {
      response.set_header("ETag", commit == kCommit ? "W/\"c0ffee\"" : "decaf");
      response.set_content("{}", "text/plain");
    } else if (commit == kLaterCommit && request.path.ends_with("/pytorch_model.bin")) {
      response.set_header("X-Linked-Etag", "later");
      response.set_redirect(store.url() + "/large?signature=2");
    } else if (commit == kCommit && request.path.ends_with("/model.safetensors")) {
      response.set_header("X-Linked-Etag", std::string("\"") + kSha256OfAbc + "\"");
      response.set_redirect(store.url() + "/large?signature=1");
    } else {
      response.status = 404;
      response.set_header("X-Error-Code", "EntryNotFound");
    }
  }

  int requests = 0;
  int status_at_hub = 0;
  std::string branch = kCommit;
  std::string next_push;  ///< Where the branch moves after the next request.
  int faults_at_store = 0;
  std::string weights = "abc";
  std::string token_at_hub;
  std::string token_at_store;

  LoopbackServer store{[this](const httplib::Request& request, httplib::Response& response) {
    token_at_store = request.get_header_value("Authorization");
    if (faults_at_store-- > 0) response.status = 503;
    response.set_content(response.status == 503 ? "busy" : weights, "text/plain");
  }};
  LoopbackServer hub{[this](const auto& request, auto& response) { answer(request, response); }};
  TempFolder home;
  Setting settings[6] = {{"HF_ENDPOINT", hub.url() + "/"}, {"HF_HOME", home.path()}, {"HF_HUB_CACHE", ""},
                         {"HF_HUB_OFFLINE", ""},           {"HF_TOKEN", ""},         {"HF_TOKEN_PATH", ""}};
  std::string cache = home / "hub/models--timm--tiny";
};

TEST_F(Hub, FillsTheHubsOwnCache) {
  const std::string path = hub_model("timm/tiny").config;
  EXPECT_EQ(path, cache + "/snapshots/" + kCommit + "/config.json");
  EXPECT_EQ(std::filesystem::read_symlink(path), "../../blobs/c0ffee");
  EXPECT_EQ(read_text(path), "{}");
  EXPECT_EQ(read_text(cache + "/refs/main"), kCommit);

  requests = 0;
  EXPECT_EQ(hub_model(std::string("timm/tiny@") + kCommit).config, path);
  {
    const Setting offline("HF_HUB_OFFLINE", "1");
    EXPECT_EQ(hub_model("timm/tiny").config, path);
    EXPECT_THAT(error_of([] { hub_model("timm/other"); }), HasSubstr("HF_HUB_OFFLINE"));
  }
  EXPECT_EQ(requests, 0);
  EXPECT_EQ(hub_model("timm/tiny").config, path);
  EXPECT_EQ(requests, 1);
}

TEST_F(Hub, RefreshesACachedModelOrElseUsesIt) {
  const Setting endless("HF_HUB_ETAG_TIMEOUT", "1500000000");
  const Setting patience("SCULLER_RETRY_SECONDS", "0");
  hub_model("timm/tiny");
  branch = kLaterCommit;
  weights = "new";
  faults_at_store = 1;
  EXPECT_THAT(error_of([] { hub_model("timm/tiny"); }), HasSubstr("HTTP 503"));
  for (const int status : {503, 429, 401}) {
    status_at_hub = status;
    EXPECT_EQ(read_text(hub_model("timm/tiny").weights), "abc");
  }
  status_at_hub = 0;
  EXPECT_EQ(read_text(hub_model("timm/tiny").weights), "new");
  EXPECT_EQ(read_text(cache + "/refs/main"), kLaterCommit);
}

TEST_F(Hub, GivesFilesOfOneCommitDespiteAPush) {
  next_push = kLaterCommit;
  EXPECT_EQ(hub_model("timm/tiny").weights, cache + "/snapshots/" + kCommit + "/model.safetensors");
}

TEST_F(Hub, FetchesNoWeightsOfAModelThatIsRefused) {
  const auto refuse_it = [](const std::string& pinned) { throw Error(Error::Kind::input, pinned); };
  const std::string pinned = std::string("timm/tiny@") + kCommit;
  EXPECT_EQ(error_of([&] { hub_model("timm/tiny", refuse_it); }), pinned);
  EXPECT_THAT(Storage().names_in(cache + "/blobs"), ::testing::ElementsAre("c0ffee"));

  hub_model("timm/tiny");
  EXPECT_EQ(error_of([&] { hub_model("timm/tiny", refuse_it); }), pinned);
}

TEST_F(Hub, FollowsARenamedRepositoryIntoTheCacheThatIsSet) {
  const Setting elsewhere("HF_HUB_CACHE", home / "elsewhere");
  EXPECT_THAT(hub_model("timm/old").config, HasSubstr("/elsewhere/models--timm--old/"));
}

TEST_F(Hub, GetsTheTokenAndNoOtherServerDoes) {
  write_text(home / "token", "saved\n");
  EXPECT_EQ(read_text(hub_model("timm/tiny").weights), "abc");
  EXPECT_EQ(token_at_hub, "Bearer saved");
  EXPECT_EQ(token_at_store, "");

  const Setting token("HF_TOKEN", "given");
  hub_model("timm/tiny");
  EXPECT_EQ(token_at_hub, "Bearer given");

  const Setting withheld("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True");
  EXPECT_THAT(error_of([] { hub_model("timm/private"); }), HasSubstr("unset HF_HUB_DISABLE_IMPLICIT_TOKEN"));
  EXPECT_EQ(token_at_hub, "");
}

TEST_F(Hub, OutlastsABusyServerButNotForEver) {
  faults_at_store = 1000;
  {
    const Setting patience("SCULLER_RETRY_SECONDS", "0.01");
    EXPECT_THAT(error_of([] { hub_model("timm/tiny"); }), HasSubstr("HTTP 503 (tries: 2)"));
  }
  faults_at_store = 2;
  EXPECT_EQ(read_text(hub_model("timm/tiny").weights), "abc");
}

TEST_F(Hub, DiscardsADamagedDownload) {
  weights = "abd";
  EXPECT_THAT(error_of([] { hub_model("timm/tiny"); }), HasSubstr("sha256 checksum"));
  EXPECT_THAT(Storage().names_in(cache + "/blobs"), ::testing::ElementsAre("c0ffee"));
}

TEST_F(Hub, SaysWhatIsMissing) {
  EXPECT_THAT(error_of([] { hub_model("timm/tiny@" + std::string(40, '2')); }),
              HasSubstr("timm/tiny on the hub has no file model.safetensors or pytorch_model.bin"));
  EXPECT_THAT(error_of([] { hub_model("timm/typo"); }), HasSubstr("check the name, or set HF_TOKEN"));
  EXPECT_THAT(error_of([] { hub_model("../up"); }), HasSubstr("owner/name"));
}

}  // namespace
}  // namespace sculler::testing
