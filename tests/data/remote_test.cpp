#include "data/fake_cloud.h"
#include "data/fixtures.h"
#include "data/pack/pack.h"

namespace sculler::testing {
namespace {

using State = FakeCloud::State;

struct Remote : ::testing::Test {
  /// Puts the local folder's files on the server.
  void upload() {
    const FileTree tree = Storage().list(folder.path());
    cloud.with([&](State& state) {
      for (size_t file = 0; file < tree.paths.size(); ++file)
        state.files[tree.paths[file]] = text_of(tree.read(file).bytes());
    });
  }

  int requests() {
    return cloud.with([](State& state) { return state.requests; });
  }

  /// 24 MiB in a pack, whose bytes do not compress.
  static Data large_data() {
    Dataset dataset = noise_dataset(384);
    dataset.read = [pixels = noise(0, 256)](int64_t) { return Sample{.pixels = pixels}; };
    return {.classes = {"a", "b", "c"}, .splits = {{"train", dataset}}};
  }

  FakeCloud cloud;
  TempFolder folder;
};

TEST_F(Remote, DataGivesTheBatchesOfLocalDataDespiteFaults) {
  write_pictures(folder, {"photos/a b/1+1.png", "photos/a b/2%.png", "photos/é/1.png", "photos/é/.hidden.png",
                          "photos/z/1.png", "photos2/z/1.png"});
  const Data local = open_data(folder / "photos");
  write_pack(local, folder / "web", {.format = "webdataset", .shard_bytes = 6000});
  write_pack(local, folder / "records", {.format = "tfrecord"});
  ASSERT_TRUE(run_python(folder, "import shutil; shutil.make_archive('photos', 'zip', 'photos')"));
  upload();
  cloud.with([](State& state) { state.fault_period = 11; });
  write_pack(local, "gs://b/pack/", {});

  const Setting token("HF_TOKEN", "mine");
  for (const std::string& location :
       Strings{"gs://b/photos", "gs://b/pack", "gs://b/records/", "gs://b/web/all-*.tar",
               cloud.url() + "/web/pack", cloud.url() + "/web/photos.zip?signature=1",
               cloud.url() + "/web/records/all-{00000..00000}-of-00001", "hf://datasets/me/set/web"}) {
    if (location.starts_with("hf:")) cloud.with([](State& state) { state.token = "mine"; });
    const Data data = open_data(location, {.classes = local.classes});
    EXPECT_EQ(listing(data), listing(local)) << location;
    EXPECT_TRUE(batches_of(data.splits["all"]) == batches_of(local.splits["all"])) << location;
  }
}

TEST_F(Remote, DataIsFetchedOnceAndCounted) {
  write_pack({.classes = {"a", "b", "c"}, .splits = {{"train", noise_dataset(20)}}}, "gs://b/set",
             {.format = "tfrecord"});
  Loader loader(open_data("gs://b/set").splits["train"],
                {.layout = {4}, .input = kTinyInput, .training = true});
  read_epoch(loader);
  const int before = requests();
  EXPECT_THAT(log_of([&] { read_epoch(loader, 1); }), HasSubstr("Fetched 0 B of remote data in this epoch"));
  EXPECT_EQ(requests(), before);

  // A later run that has lost the shards' bytes still has their index.
  std::filesystem::remove_all(cache_folder() + "/remote");
  const int64_t fetched = fetched_bytes();
  EXPECT_EQ(open_data("gs://b/set", {.label_offset = -1}).splits["train"].size, 20);
  EXPECT_LT(fetched_bytes() - fetched,
            cloud.with([](State& state) { return std::ssize(state.files["set/train-00000-of-00001"]); }));
}

TEST_F(Remote, HostsFetchTheirOwnPartThroughABoundedCache) {
  write_pack(large_data(), "gs://b/pack", {.shard_bytes = 1 << 20});
  const auto fetched_by_host = [&](const std::string& shuffle, int64_t cache_bytes) {
    std::filesystem::remove_all(cache_folder() + "/remote");
    const int64_t before = fetched_bytes();
    {
      Loader loader(open_data("gs://b/pack", {.disk_cache_bytes = cache_bytes}).splits["train"],
                    {.layout = {.device_batch = 16, .devices = 4},
                     .input = kTinyInput,
                     .training = true,
                     .local_devices = {1},
                     .shuffle = shuffle});
      read_epoch(loader);
    }
    int64_t on_disk = 0;
    for (const auto& entry : std::filesystem::directory_iterator(cache_folder() + "/remote"))
      on_disk += entry.file_size();
    EXPECT_LE(on_disk, cache_bytes);
    return static_cast<double>(fetched_bytes() - before) / (24 << 20);
  };
  EXPECT_THAT(fetched_by_host("blocks", 12 << 20), AllOf(::testing::Ge(0.25), ::testing::Lt(0.32)));
  EXPECT_GT(fetched_by_host("full", 32 << 20), 0.9);
}

TEST_F(Remote, TroubleIsAFailureAndNotABadFile) {
  write_pack({.classes = {"a", "b", "c"}, .splits = {{"train", noise_dataset(8)}}}, "gs://b/pack", {});
  const Dataset in_bucket = open_data("gs://b/pack").splits["train"];
  const Dataset on_web = open_data(cloud.url() + "/web/pack").splits["train"];
  cloud.with([](State& state) { ++state.generation; });
  EXPECT_THAT(error_of([&] { find_bad_files(in_bucket, 1); }), HasSubstr("HTTP 404"));
  EXPECT_THAT(error_of([&] { find_bad_files(on_web, 1); }), HasSubstr("has changed since it was opened"));

  const Setting patience("SCULLER_RETRY_SECONDS", "0.01");
  cloud.with([](State& state) { state.fault_period = 1; });
  EXPECT_THAT(error_of([&] { find_bad_files(in_bucket, 1); }),
              HasSubstr("check the address and the network"));
}

TEST_F(Remote, LocationsThatAreWrongSayWhy) {
  EXPECT_THAT(error_of([] { open_data("gs://b/absent"); }),
              HasSubstr("there is no file or folder gs://b/absent"));
  EXPECT_THAT(error_of([] { open_data("ftp://b/data"); }), HasSubstr("a location is a path, gs://"));
  EXPECT_THAT(error_of([&] { open_data(cloud.url() + "/web/folder"); }), HasSubstr("cannot be listed"));
  cloud.with([](State& state) { state.files["data/train.parquet"] = "PAR1"; });
  EXPECT_THAT(error_of([] { open_data("", {.dataset = "hfds/me/set"}); }),
              HasSubstr("train.parquet is cut short, damaged or no Parquet file"));
  cloud.with([](State& state) { state.token = "secret"; });
  EXPECT_THAT(error_of([] { open_data("gs://b/data"); }), HasSubstr("gcloud auth application-default login"));
  EXPECT_THAT(error_of([] { open_data("hf://datasets/me/set"); }), HasSubstr("set HF_TOKEN"));
  EXPECT_EQ(cloud.with([](State& state) { return state.tokens_given; }), 0);
}

TEST_F(Remote, CredentialsAreFoundInGooglesOrder) {
  const Setting with_credentials("CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE", cloud.url() + "/storage/v1/");
  const auto form_that_gave = [&](const std::string& token) {
    cloud.with([&](State& state) { state.token = token; });
    Storage().store("gs://b/note", {bytes_of("x")});
    Storage().store("gs://b/note", {bytes_of("y")});
    return cloud.with([](State& state) { return state.token_form; });
  };
  EXPECT_EQ(form_that_gave("from-machine"), "");
  EXPECT_EQ(cloud.with([](State& state) { return std::exchange(state.tokens_given, 0); }), 1);

  cloud.with([](State& state) { state.token_seconds = 10; });
  write_text(
      environment("CLOUDSDK_CONFIG") + "/application_default_credentials.json",
      R"({"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "1//r", "token_uri": ")" +
          cloud.url() + "/token\"}");
  EXPECT_EQ(form_that_gave("from-file"),
            "grant_type=refresh_token&client_id=i&client_secret=s&refresh_token=1%2F%2Fr");
  EXPECT_EQ(cloud.with([](State& state) { return state.tokens_given; }), 2);

  write_text(folder / "url", cloud.url() + "/token");
  ASSERT_TRUE(run_python(folder, R"(
import json, subprocess
subprocess.run("openssl genrsa -out key.pem 2048".split(), check=True)
key = {"type": "service_account", "client_email": "me@example.com", "private_key": open("key.pem").read(), "token_uri": open("url").read()}
json.dump(key, open("key.json", "w"))
)"));
  const Setting key("GOOGLE_APPLICATION_CREDENTIALS", folder / "key.json");
  write_text(folder / "form", form_that_gave("from-file"));
  EXPECT_TRUE(run_python(folder, R"(
import base64, json, subprocess, time, urllib.parse
form = dict(urllib.parse.parse_qsl(open("form").read()))
assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in form["assertion"].split("."))
claims = json.loads(claims)
assert json.loads(header)["alg"] == "RS256" and claims["iss"] == "me@example.com" and claims["aud"] == open("url").read()
assert claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600
message = form["assertion"].rpartition(".")[0].encode()
assert subprocess.run("openssl dgst -sha256 -sign key.pem".split(), input=message, capture_output=True).stdout == signature
)"));

  write_text(folder / "key.json", R"({"private_key": "hush)");
  EXPECT_THAT(error_of([] { Storage().fetch("gs://b/note"); }),
              AllOf(HasSubstr("key.json: this is not a whole file"), ::testing::Not(HasSubstr("hush"))));
}

TEST_F(Remote, ABucketInAnotherRegionGetsOneWarning) {
  EXPECT_THAT(log_of([] { Storage().fetch("gs://b/x"); }),
              HasSubstr("gs://b lies in europe-west4, and this machine in us-central2"));
  EXPECT_EQ(log_of([] { Storage().fetch("gs://b/x"); }), "nothing was thrown");
}

TEST_F(Remote, KnownDataSetsAreDownloadedAndChecked) {
  REQUIRE_REAL_DATA();
  const Setting mirror("SCULLER_DATASET_MIRROR", cloud.url() + "/web");
  EXPECT_THAT(error_of([&] { open_data(folder.path(), {.dataset = "torch/mnist"}); }),
              HasSubstr("pass `dataset_download`"));

  // The test files here are the published ones, and the training files are not.
  for (const std::string name :
       {"t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz", "train-labels-idx1-ubyte.gz"}) {
    cloud.with([&](State& state) {
      state.files["mnist/" + name] = text_of(read_file(real_data("mnist/" + name)).bytes());
    });
  }
  const auto place_by_hand = [&](const std::string& name) {
    write_file(folder / "MNIST/raw/" + name, {read_file(real_data("mnist/" + name)).bytes()});
  };
  const DataOptions options{.dataset = "torch/mnist", .dataset_download = true};
  place_by_hand("train-images-idx3-ubyte.gz");
  EXPECT_THAT(error_of([&] { open_data(folder.path(), options); }),
              HasSubstr("train-labels-idx1-ubyte.gz: the download does not have its md5"));
  place_by_hand("train-labels-idx1-ubyte.gz");
  EXPECT_EQ(open_data(folder.path(), options).splits["test"].size, 10000);
}

}  // namespace
}  // namespace sculler::testing
