#include "io/file.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <future>

#include "io/gzip.h"
#include "io/storage.h"
#include "io/unicode.h"
#include "support/testing.h"

namespace sculler::testing {
namespace {

using ::testing::HasSubstr;

int64_t entries_in(const std::string& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST(File, IsWrittenWithItsFoldersAndReadBack) {
  const TempFolder folder;
  write_file(folder / "a/b/c", {bytes_of("one "), bytes_of(""), bytes_of("two")});
  EXPECT_EQ(read_text(folder / "a/b/c"), "one two");
  EXPECT_EQ(text_of(map_file(folder / "a/b/c").bytes()), "one two");
  write_text(folder / "a/b/c", "");
  EXPECT_EQ(map_file(folder / "a/b/c").size(), 0);
  EXPECT_EQ(entries_in(folder / "a/b"), 1);
}

TEST(File, NamesThePathThatIsWrong) {
  const TempFolder folder;
  write_text(folder / "file", "x");
  EXPECT_THAT(error_of([&] { read_file(folder / "none"); }), HasSubstr("none: No such file"));
  EXPECT_THAT(error_of([&] { map_file(folder.path()); }), HasSubstr("Is a directory"));
  EXPECT_THAT(error_of([&] { write_text(folder / "file/inside", "x"); }), HasSubstr("choose another path"));
  EXPECT_THAT(error_of([&] { write_text(folder.path(), "x"); }), HasSubstr("Is a directory"));
}

TEST(File, IsFoundUnwritableBeforehandAndWithoutATrace) {
  const TempFolder folder;
  write_text(folder / "file", "old");
  const auto verdict = [](const std::string& path) {
    return error_of([&] { Storage().expect_writable(path); });
  };
  for (const std::string& path : {folder / "file", folder / "new/deep/file", std::string("/dev/null")})
    EXPECT_EQ(verdict(path), "nothing was thrown");
  EXPECT_THAT(verdict(folder / "file/a/b"), HasSubstr("file/a/b: Not a directory; choose another path"));
  EXPECT_THAT(verdict(folder.path()), HasSubstr("Is a directory"));
  EXPECT_THAT(verdict(folder / "new/"), HasSubstr("names a folder"));
  EXPECT_THAT(verdict(folder / "new/" + std::string(300, 'x')), HasSubstr("too long"));
  EXPECT_THAT(verdict("http://127.0.0.1/a.csv"), HasSubstr("choose a folder, or a bucket at gs:// or s3://"));
  EXPECT_EQ(read_text(folder / "file"), "old");
  EXPECT_EQ(entries_in(folder.path()), 1);
}

TEST(File, AWriteThatRunsOutOfRoomHarmsNothing) {
  const TempFolder folder;
  write_text(folder / "weights", "old");

  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{1000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of([&] { write_text(folder / "weights", std::string(5000, 'n')); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(error, HasSubstr("weights: File too large; free some space"));
  EXPECT_EQ(read_text(folder / "weights"), "old");
  EXPECT_EQ(entries_in(folder.path()), 1);
}

TEST(File, WritesThroughLinksAndPipesWithoutReplacingThem) {
  const TempFolder folder;
  write_text(folder / "target", "old");
  std::filesystem::create_symlink("target", folder / "link");
  write_text(folder / "link", "new");
  EXPECT_EQ(read_text(folder / "target"), "new");

  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  auto reader = std::async(std::launch::async, [&] { return read_text(folder / "pipe"); });
  write_text(folder / "pipe", "through the pipe");
  EXPECT_EQ(reader.get(), "through the pipe");
  EXPECT_TRUE(std::filesystem::is_fifo(folder / "pipe"));
}

TEST(File, HasItsNameOnlyOnceItIsWhole) {
  const TempFolder folder;
  write_text(folder / "kept", "x");
  NewFile file(folder / "new");
  file.append(bytes_of("half"));
  EXPECT_FALSE(std::filesystem::exists(folder / "new"));
  EXPECT_EQ(entries_in(folder.path()), 2);
  remove_unfinished_files(folder.path());
  EXPECT_EQ(entries_in(folder.path()), 1);
}

TEST(MappingDeathTest, AFileThatIsCutShortIsNamed) {
  const TempFolder folder;
  write_text(folder / "other", "x");
  write_text(folder / "x_train.npy", std::string(100'000, 'x'));
  const Array other = map_file(folder / "other");
  const Array file = map_file(folder / "x_train.npy");
  std::filesystem::resize_file(folder / "x_train.npy", 0);
  EXPECT_EXIT(std::exit(file.values<uint8_t>().back()), ::testing::ExitedWithCode(1),
              "error: .*x_train.npy was cut short");
  EXPECT_EXIT(std::raise(SIGBUS), ::testing::KilledBySignal(SIGBUS), "");
}

TEST(Mapping, AFileThatIsRewrittenFailsAndOneThatIsReplacedDoesNot) {
  const TempFolder folder;
  for (const char* name : {"rewritten", "replaced"}) {
    write_text(folder / name, "old");
    std::filesystem::last_write_time(folder / name,
                                     std::filesystem::last_write_time(folder / name) - std::chrono::hours(1));
  }
  const Blob rewritten = Storage().open(folder / "rewritten").part("end", 1, 2);
  const Blob replaced = Storage().open(folder / "replaced");
  std::ofstream(folder / "rewritten") << "new";
  write_text(folder / "replaced", "new");
  EXPECT_THAT(error_of([&] { rewritten.read_all(); }),
              HasSubstr("rewritten was changed while it was being read"));
  EXPECT_EQ(text_of(replaced.read_all().bytes()), "old");
}

TEST(Text, IsUtf8WithOrWithoutAMark) {
  const TempFolder folder;
  write_text(folder / "marked", "\uFEFFcafé");
  EXPECT_EQ(read_text(folder / "marked"), "café");
  write_text(folder / "latin", "tea\ncaf\xe9\n");
  EXPECT_THAT(error_of([&] { read_text(folder / "latin"); }), HasSubstr("latin: line 2 is not in the UTF-8"));
  write_text(folder / "wide", std::string_view("a\0b\0", 4));
  EXPECT_THAT(error_of([&] { read_text(folder / "wide"); }), HasSubstr("UTF-8"));
}

TEST(Text, IsComposedLoweredAndTrimmed) {
  EXPECT_EQ(nfc("cafe\u0301"), "café");
  EXPECT_EQ(lower_case("CAFE\u0301 Ж"), "café ж");
  EXPECT_EQ(nfc("caf\xe9"), "caf\xe9");
  EXPECT_EQ(trimmed(" \u00A0 a b\t\r"), "a b");
}

TEST(Gzip, ReadsEveryMemberAndRefusesDamage) {
  REQUIRE_REAL_DATA();
  std::string file(text_of(read_file(real_data("mnist/t10k-images-idx3-ubyte.gz")).bytes()));
  const int64_t size = 16 + 10000 * 28 * 28;
  const auto contents_of = [](const std::string& bytes) { return gunzip(blob_of("x.gz", array_of(bytes))); };
  EXPECT_EQ(contents_of(file).size(), size);
  EXPECT_EQ(contents_of(file + file).size(), 2 * size);
  EXPECT_THAT(error_of([&] { contents_of(file.substr(0, file.size() - 1)); }), HasSubstr("cut short"));
  file[5000] ^= 1;
  EXPECT_THAT(error_of([&] { contents_of(file); }), HasSubstr("damaged"));
}

}  // namespace
}  // namespace sculler::testing
