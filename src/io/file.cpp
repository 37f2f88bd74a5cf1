#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "base/errors.h"
#include "base/system.h"
#include "io/bytes.h"
#include "io/mapping.h"
#include "io/unicode.h"

namespace sculler {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinishedPrefix = ".sculler-unfinished-";

/// Whether an errno says that the path is wrong, and not that the machine failed.
bool is_wrong_path(int error) {
  return error == ENOENT || error == ENOTDIR || error == EISDIR || error == EACCES || error == ELOOP ||
         error == ENAMETOOLONG || error == EROFS || error == EEXIST || error == EPERM;
}

[[noreturn]] void fail_to_read(const std::string& path, int error) {
  throw Error(is_wrong_path(error) ? Error::Kind::input : Error::Kind::failure,
              fmt::format("cannot read {}: {}", path, std::generic_category().message(error)));
}

[[noreturn]] void fail_to_write(const std::string& path, int error) {
  const std::string reason = std::generic_category().message(error);
  if (error == ENOSPC || error == EDQUOT || error == EFBIG) {
    fail("cannot write {}: {}; free some space or write elsewhere (earlier files are unharmed)", path,
         reason);
  }
  if (is_wrong_path(error)) refuse("cannot write {}: {}; choose another path", path, reason);
  fail("cannot write {}: {}", path, reason);
}

fs::path unfinished_name_in(const fs::path& folder) {
  std::random_device random;
  return folder / fmt::format("{}{:08x}{:08x}", kUnfinishedPrefix, random(), random());
}

/// 0 for anything but a regular file.
size_t size_of_file(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

Array map_descriptor(int descriptor, const std::string& path) {
  return size_of_file(descriptor) == 0 ? array_of("")
                                       : std::make_shared<Mapping>(descriptor, path)->contents();
}

class OpenFile {
 public:
  explicit OpenFile(const std::string& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail_to_read(path, errno);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

std::string read_to_end(const OpenFile& file, const std::string& path) {
  // The spare byte lets the read that finds the end do so without growing the string.
  std::string contents(size_of_file(file.descriptor()) + 1, '\0');
  size_t filled = 0;
  while (true) {
    if (filled == contents.size()) contents.resize(2 * filled);
    const ssize_t count = read(file.descriptor(), contents.data() + filled, contents.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to_read(path, errno);
    if (count > 0) filled += count;
  }
  contents.resize(filled);
  return contents;
}

// A rename lasts only once its folder is on the disk. Some network file systems cannot sync a folder, and the
// file is whole by now either way, so a failure here is not reported.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

Array read_file(const std::string& path) { return array_of(read_to_end(OpenFile(path), path)); }

std::string read_text(const std::string& path) {
  const Array file = read_file(path);
  return at_place(path, [&] { return std::string(utf8_text(file.bytes())); });
}

Array map_file(const std::string& path) {
  const OpenFile file(path);
  if (size_of_file(file.descriptor()) == 0) return array_of(read_to_end(file, path));
  return map_descriptor(file.descriptor(), path);
}

Blob map_watched_file(const std::string& path) {
  const OpenFile file(path);
  if (size_of_file(file.descriptor()) == 0) return blob_of(path, array_of(read_to_end(file, path)));
  const auto mapping = std::make_shared<Mapping>(file.descriptor(), path);
  Blob blob = blob_of(path, mapping->contents());
  blob.fetch = [mapping, view = blob.fetch](int64_t offset, int64_t count) {
    mapping->expect_unchanged();
    return view(offset, count);
  };
  blob.fetch_alone = [mapping, view = blob.fetch](int64_t offset, int64_t count) {
    Array copy = array_of(std::string(text_of(view(offset, count).bytes())));
    const int64_t page = offset / getpagesize() * getpagesize();
    madvise(mapping->contents().bytes().data() + page, offset + count - page, MADV_DONTNEED);
    return copy;
  };
  return blob;
}

Array read_file_part(const std::string& path, int64_t offset, int64_t count) {
  const OpenFile file(path);
  std::string contents(count, '\0');
  int64_t filled = 0;
  while (filled < count) {
    const ssize_t more = pread(file.descriptor(), contents.data() + filled, count - filled, offset + filled);
    if (more == 0) break;
    if (more < 0 && errno != EINTR) fail_to_read(path, errno);
    if (more > 0) filled += more;
  }
  contents.resize(filled);
  return array_of(std::move(contents));
}

NewFile::NewFile(std::string path, Readers readers) : path_(std::move(path)) {
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    std::error_code error;
    const fs::path target = fs::weakly_canonical(fs::path(".") / path_, error);
    if (!error) fs::create_directories(target.parent_path(), error);
    if (error) fail_to_write(path_, error.value());
    target_ = target;
    temporary_ = unfinished_name_in(target.parent_path());
    descriptor_ = open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                       readers == Readers::owner ? 0600 : 0666);
  }
  if (descriptor_ < 0) fail_to_write(path_, errno);
}

NewFile::~NewFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void NewFile::expect_possible(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    if (S_ISDIR(status.st_mode)) fail_to_write(path, EISDIR);
    // Opening a pipe would wait for its reader, and closing it would end that reader.
    if (access(path.c_str(), W_OK) != 0) fail_to_write(path, errno);
    return;
  }
  std::error_code error;
  fs::path folder = fs::weakly_canonical(fs::current_path() / path, error);
  if (error) fail_to_write(path, error.value());
  // The folders that are still to be made will lie in the nearest that exists.
  do {
    if (folder.filename().string().size() > NAME_MAX) fail_to_write(path, ENAMETOOLONG);
    folder = folder.parent_path();
  } while (lstat(folder.c_str(), &status) != 0 && folder.has_relative_path());

  const fs::path trial = unfinished_name_in(folder);
  const int descriptor = open(trial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) fail_to_write(path, errno);
  unlink(trial.c_str());
  const int lack_of_room = write(descriptor, "x", 1) < 0 ? errno : 0;
  close(descriptor);
  if (lack_of_room) fail_to_write(path, lack_of_room);
}

void NewFile::append(Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write(path_, errno);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void NewFile::commit() {
  if (temporary_.empty()) return;
  if (fsync(descriptor_) != 0) fail_to_write(path_, errno);
  commit_lazily();
  sync_folder(fs::path(target_).parent_path());
}

void NewFile::commit_lazily() {
  if (temporary_.empty()) return;
  if (close(std::exchange(descriptor_, -1)) != 0) fail_to_write(path_, errno);
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write(path_, errno);
  temporary_.clear();
}

void NewFile::forget_name() { unlink(std::exchange(temporary_, "").c_str()); }

Array NewFile::map() const { return map_descriptor(descriptor_, path_); }

void write_file(const std::string& path, const std::vector<Bytes>& parts) {
  NewFile file(path);
  for (const Bytes part : parts) file.append(part);
  file.commit();
}

void write_text(const std::string& path, std::string_view text) { write_file(path, {bytes_of(text)}); }

std::string private_cache_folder(const std::string& name) {
  std::string folder = cache_folder() + "/" + name;
  std::error_code found_on_writing;
  fs::create_directories(folder, found_on_writing);
  fs::permissions(folder, fs::perms::owner_all, found_on_writing);
  return folder;
}

void remove_unfinished_files(const std::string& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(kUnfinishedPrefix)) fs::remove(entry.path(), ignored);
  }
}

}  // namespace sculler
