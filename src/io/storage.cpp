#include "io/storage.h"

#include <xxhash.h>

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "io/file.h"
#include "io/patterns.h"
#include "io/remote/reader.h"

namespace sculler {
namespace {

namespace fs = std::filesystem;

/// `above` holds the folders on the way here, so that a link back to one of them ends the walk.
void walk_folder(const fs::path& folder, const std::string& prefix, std::vector<fs::path> above,
                 std::vector<std::string>& paths) {
  const fs::path real = fs::canonical(folder);
  if (std::ranges::find(above, real) != above.end()) return;
  above.push_back(real);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (is_clutter(name)) continue;
    std::error_code broken_link;
    if (entry.is_directory(broken_link)) {
      walk_folder(entry.path(), prefix + name + "/", above, paths);
    } else if (!entry.is_other(broken_link)) {
      paths.push_back(prefix + name);
    }
  }
}

Blob open_local(const std::string& path) {
  Blob blob = map_watched_file(path);
  std::error_code error;
  const auto changed = fs::last_write_time(path, error).time_since_epoch().count();
  if (!error) blob.identity = fmt::format("{} {} {}", fs::absolute(path).string(), blob.size, changed);
  return blob;
}

std::optional<FileTree> list_local(const std::string& location) {
  FileTree tree{.location = location};
  fs::path root = location;
  try {
    if (!fs::exists(root)) return std::nullopt;
    tree.is_folder = fs::is_directory(root);
    if (tree.is_folder) {
      walk_folder(root, "", {}, tree.paths);
    } else {
      tree.paths.push_back(root.filename());
      root = root.parent_path();
    }
  } catch (const fs::filesystem_error& error) {
    refuse("cannot list {}: {}", error.path1().string(), error.code().message());
  }
  const auto paths = std::make_shared<const std::vector<std::string>>(tree.paths);
  const std::string prefix = root / "";
  tree.read = [prefix, paths](size_t file) { return read_file(prefix + (*paths)[file]); };
  tree.open = [prefix, paths](size_t file) { return open_local(prefix + (*paths)[file]); };
  tree.byte_count = [prefix, paths](size_t file) {
    std::error_code gone;
    const auto size = static_cast<int64_t>(fs::file_size(prefix + (*paths)[file], gone));
    return gone ? 0 : size;
  };
  tree.read_part = [prefix, paths](size_t file, int64_t offset, int64_t count) {
    return read_file_part(prefix + (*paths)[file], offset, count);
  };
  return tree;
}

}  // namespace

bool is_clutter(std::string_view path) {
  for (size_t begin = 0; begin < path.size();) {
    const std::string_view name = path.substr(begin, path.find('/', begin) - begin);
    // The last three are made by Synology's servers, by Windows and by Linux file systems.
    if ((name.starts_with('.') && name != "..") || name == "__MACOSX" || name == "@eaDir" ||
        name == "$RECYCLE.BIN" || name == "lost+found") {
      return true;
    }
    begin += name.size() + 1;
  }
  return false;
}

bool is_remote(std::string_view location) { return location.find("://") != std::string_view::npos; }

bool is_bucket(std::string_view location) {
  return location.starts_with("gs://") || location.starts_with("s3://");
}

Storage::Storage(std::optional<int64_t> disk_cache_bytes)
    : remote_(std::make_shared<RemoteReader>(disk_cache_bytes)) {}

FileTree Storage::list(const std::string& location) const {
  std::optional<FileTree> tree;
  if (!is_remote(location)) tree = list_local(location);
  if (!tree && is_pattern(location)) tree = list_pattern(location);
  if (!tree && is_remote(location)) tree = list_remote(location);
  if (!tree) refuse("there is no file or folder {}", shown_location(location));
  tree->cache = [remote = remote_]() -> DiskCache& { return remote->cache(); };
  return *std::move(tree);
}

std::optional<FileTree> Storage::list_remote(const std::string& location) const {
  const RemoteService& service = service_for(location);
  // A signature may end in a slash.
  const std::string folder = shown_location(location).ends_with('/') ? location : location + "/";
  const auto files = std::make_shared<std::vector<RemoteFile>>();
  FileTree tree{.location = shown_location(location)};
  if (std::optional<RemoteFile> single = location == folder ? std::nullopt : service.find(location)) {
    tree.is_folder = false;
    tree.paths.push_back(fs::path(tree.location).filename());
    files->push_back(*single);
  } else {
    for (RemoteFile& file : service.list(folder)) {
      const std::string path = file.location.substr(folder.size());
      if (path.empty() || path.ends_with('/') || is_clutter(path)) continue;
      tree.paths.push_back(path);
      files->push_back(std::move(file));
    }
  }
  if (files->empty()) return std::nullopt;
  tree.open = [files, remote = remote_](size_t file) { return remote->open((*files)[file]); };
  tree.read = [open = tree.open](size_t file) { return open(file).read_all(); };
  tree.prefetch = [files, remote = remote_](size_t file) {
    remote->prefetch((*files)[file], 0, (*files)[file].size);
  };
  tree.byte_count = [files](size_t file) { return (*files)[file].size; };
  tree.checksum = [files](size_t file) -> uint64_t {
    const std::string& checksum = (*files)[file].checksum;
    return checksum.empty() ? 0 : XXH3_64bits(checksum.data(), checksum.size());
  };
  return tree;
}

FileTree Storage::list_pattern(const std::string& pattern) const {
  const auto folder_before_pattern = [](const std::string& text) {
    return text.substr(0, text.rfind('/', text.find_first_of("{*")) + 1);
  };
  const std::string folder = folder_before_pattern(pattern);
  const auto locations = std::make_shared<std::vector<std::string>>();
  std::optional<FileTree> around;
  for (const std::string& name : expand_braces(pattern.substr(folder.size()))) {
    if (shown_location(folder + name).find('*') == std::string::npos) {
      locations->push_back(folder + name);
      continue;
    }
    if (!around) around = list(folder.empty() ? "." : folder);
    for (const std::string& path : around->paths) {
      if (matches_wildcards(name, path)) locations->push_back(folder + path);
    }
  }
  if (locations->empty()) refuse("no file matches {}", shown_location(pattern));

  FileTree tree{.location = shown_location(pattern), .is_folder = false};
  const size_t shared_letters = folder_before_pattern(tree.location).size();
  for (const std::string& location : *locations)
    tree.paths.push_back(shown_location(location).substr(shared_letters));
  tree.open = [storage = *this, locations](size_t file) { return storage.open((*locations)[file]); };
  tree.read = [open = tree.open](size_t file) { return open(file).read_all(); };
  tree.byte_count = [open = tree.open](size_t file) { return open(file).size; };
  return tree;
}

Blob Storage::open(const std::string& location) const {
  if (!is_remote(location)) return open_local(location);
  const std::optional<RemoteFile> file = service_for(location).find(location);
  if (!file) refuse("there is no file {}", shown_location(location));
  return remote_->open(*file);
}

std::optional<Array> Storage::fetch(const std::string& location) const {
  if (is_remote(location)) return fetch_remote_file(location);
  std::error_code ignored;
  return fs::exists(location, ignored) ? std::optional(read_file(location)) : std::nullopt;
}

bool Storage::is_vacant(const std::string& location) const {
  const std::optional<FileTree> tree = is_remote(location) ? list_remote(location) : list_local(location);
  return !tree || tree->paths.empty();
}

void Storage::store(const std::string& location, const std::vector<Bytes>& parts) const {
  if (!is_remote(location)) return write_file(location, parts);
  std::string contents;
  for (const Bytes part : parts) contents += text_of(part);
  service_for(location).upload(location, contents);
}

void Storage::expect_writable(const std::string& location) const {
  if (location.ends_with('/'))
    refuse("cannot write {}: it names a folder; name a file in it", shown_location(location));
  is_remote(location) ? service_for(location).expect_writable(location) : NewFile::expect_possible(location);
}

void Storage::duplicate(const std::string& from, const std::string& to) const {
  if (is_remote(from)) return service_for(from).copy(from, to);
  const fs::path link = fs::path(to).replace_filename("." + fs::path(to).filename().string() + ".new");
  std::error_code no_links;
  fs::remove(link, no_links);
  fs::create_hard_link(from, link, no_links);
  if (!no_links) fs::rename(link, to, no_links);
  if (no_links) write_file(to, {map_file(from).bytes()});
  // Renaming a file to another name of itself leaves both.
  fs::remove(link, no_links);
}

void Storage::remove(const std::string& location) const {
  if (is_remote(location)) return service_for(location).remove(location, "");
  std::error_code error;
  fs::remove(location, error);
  if (error) fail("cannot remove {}: {}", location, error.message());
}

bool Storage::has_file(const std::string& location) const {
  std::error_code ignored;
  return is_remote(location) ? service_for(location).find(location).has_value()
                             : fs::is_regular_file(location, ignored);
}

std::vector<std::string> Storage::names_in(const std::string& folder) const {
  std::vector<std::string> names;
  if (is_remote(folder)) {
    const std::string prefix = folder.ends_with('/') ? folder : folder + "/";
    for (const RemoteFile& file : service_for(folder).list(prefix)) {
      if (file.location.find('/', prefix.size()) == std::string::npos)
        names.push_back(file.location.substr(prefix.size()));
    }
    return names;
  }
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (entry.is_regular_file(absent)) names.push_back(entry.path().filename());
  }
  return names;
}

}  // namespace sculler
