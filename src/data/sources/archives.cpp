// Archives are read as if they had been extracted where they lie.

#include <algorithm>
#include <map>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "data/names.h"
#include "data/sources/shards.h"
#include "io/archive.h"
#include "io/gzip.h"

namespace sculler {
namespace {

/// ImageNet's training set is an archive of archives. Anything deeper is a mistake, or never ends.
constexpr int kMaxArchiveDepth = 2;

constexpr int kOpenThreads = 8;

bool is_archive(const std::string& path) { return archive_stem(path).has_value(); }

/// Names the archives that are not `read`. Most are copies of what lies beside them, but one may be a class.
void mention_other_archives(const FileTree& tree, const std::set<size_t>& read) {
  std::set<std::string> others;
  for (size_t file = 0; file < tree.paths.size(); ++file) {
    if (is_archive(tree.paths[file]) && !read.contains(file)) others.insert(tree.paths[file]);
  }
  if (others.empty()) return;
  logging::info("Not reading {} in {}; extract an archive that lies beside pictures to use it",
                abridged({others.begin(), others.end()}), tree.location);
}

/// The first parts of the members' paths: folders, with their slashes, and "" for files at the top.
std::set<std::string> top_folders(const Archive& archive) {
  std::set<std::string> folders;
  for (const ArchiveMember& member : archive.members) {
    if (!is_clutter(member.name)) folders.insert(member.name.substr(0, member.name.find('/') + 1));
  }
  return folders;
}

/// Whether the pictures at the top come with notes, as in a shard. Such an archive's name is no class's.
bool has_notes_at_top(const Archive& archive) {
  int64_t pictures = 0;
  int64_t others = 0;
  for (const ArchiveMember& member : archive.members) {
    if (folder_of(member.name).empty() && !is_clutter(member.name))
      ++(has_picture_extension(member.name) ? pictures : others);
  }
  return pictures > 0 && others >= pictures;
}

/// Where an archive's members appear: so many letters come off their names, and a prefix goes before.
struct MountPoint {
  size_t removed = 0;
  std::string prefix{};
};

MountPoint mount_point(const Archive& archive, const std::string& path, bool is_the_data,
                       bool is_among_classes) {
  const std::set<std::string> folders = top_folders(archive);
  const auto names_split = [](const std::string& folder) { return !split_word_in(folder).empty(); };
  // An archive of a folder gives the same names as the folder.
  if (is_the_data) {
    const std::string only = folders.size() == 1 ? *folders.begin() : "";
    return {.removed = kind_of_split(folder_of(only)) == SplitKind::other ? only.size() : 0};
  }
  const std::string beside = path.substr(0, path.rfind('/') + 1);
  const std::string stem = *archive_stem(path.substr(beside.size()));
  const bool is_class = is_among_classes && folders.contains("");
  if (names_split(stem) && !is_class && !names_split(beside) && !std::ranges::all_of(folders, names_split)) {
    return {.prefix = beside + split_word_in(stem) + "/"};
  }
  return {.prefix = folders.contains("") && !has_notes_at_top(archive) ? beside + stem + "/" : beside};
}

/// A tree in which archives have given way to their members.
struct MountedTree {
  struct Entry {
    const Archive* archive;  ///< None for a file of the outer tree.
    size_t place;
  };
  SharedTree outer;
  std::vector<Archive> archives{};
  std::vector<Entry> entries{};
};

/// Gives a tree of the mounted entries its getters.
void read_through(const std::shared_ptr<const MountedTree>& mounted, FileTree& tree) {
  tree.read = [mounted](size_t file) {
    const auto [archive, place] = mounted->entries[file];
    return archive ? archive->read(archive->members[place]) : mounted->outer->read(place);
  };
  tree.open = [mounted](size_t file) {
    const auto [archive, place] = mounted->entries[file];
    return archive ? archive->open(archive->members[place]) : mounted->outer->open(place);
  };
  tree.byte_count = [mounted](size_t file) {
    const auto [archive, place] = mounted->entries[file];
    return archive ? archive->members[place].size : mounted->outer->byte_count(place);
  };
  tree.checksum = [mounted](size_t file) -> uint64_t {
    const auto [archive, place] = mounted->entries[file];
    if (!archive) return 0;  // A server's checksum is not of a zip's kind.
    const auto& zipped = archive->members[place].zipped;
    return zipped ? uint64_t{zipped->crc} + 1 : 0;
  };
  if (mounted->archives[0].file.prefetch) {
    tree.prefetch = [mounted](size_t file) {
      const auto [archive, place] = mounted->entries[file];
      if (archive) archive->prefetch(archive->members[place]);
    };
    return;
  }
  tree.read_part = [open = tree.open](size_t file, int64_t offset, int64_t count) {
    const Blob blob = open(file);
    return blob.read(offset, std::min(count, blob.size - offset));
  };
}

bool have_same_bytes(const MountedTree::Entry& first, const MountedTree::Entry& second) {
  const ArchiveMember& one = first.archive->members[first.place];
  const ArchiveMember& other = second.archive->members[second.place];
  if (one.size != other.size) return false;
  if (one.zipped && other.zipped) return one.zipped->crc == other.zipped->crc;
  return std::ranges::equal(first.archive->read(one).bytes(), second.archive->read(other).bytes());
}

/// Gives each picture of the archives a path of its own.
class PicturePaths {
 public:
  explicit PicturePaths(bool names_give_labels) : names_give_labels_(names_give_labels) {}

  /// Nothing for a picture that is there already.
  std::optional<std::string> claim(const std::string& path, const MountedTree::Entry& entry) {
    for (int number = 1;; ++number) {
      const auto [owner, is_new] = owners_.emplace(numbered_name(path, number), entry);
      if (is_new) return owner->first;
      if (have_same_bytes(owner->second, entry)) return std::nullopt;
      if (!names_give_labels_) continue;
      refuse(
          "{} and {} have different pictures called {}, so its label could be either's; pass one archive, or "
          "extract them and rename the pictures",
          owner->second.archive->file.name, entry.archive->file.name, path);
    }
  }

 private:
  bool names_give_labels_;
  std::map<std::string, MountedTree::Entry> owners_;
};

SharedTree mount_archives(const SharedTree& outer, const std::vector<size_t>& files, bool names_give_labels) {
  const auto mounted = std::make_shared<MountedTree>(MountedTree{outer, std::vector<Archive>(files.size())});
  parallel_for(std::ssize(files), kOpenThreads,
               [&](int64_t place) { mounted->archives[place] = open_archive(outer->open(files[place])); });

  // Among tractor.tar and trout.tar, bullet_train.tar is a class.
  const auto names_split = [&](size_t file) {
    return !split_word_in(file_name_of(outer->paths[file])).empty();
  };
  const bool are_classes = 2 * std::ranges::count_if(files, names_split) < std::ssize(files);

  FileTree tree{.location = outer->location};
  PicturePaths picture_paths(names_give_labels);
  for (size_t place = 0; place < files.size(); ++place) {
    const Archive& archive = mounted->archives[place];
    const MountPoint point =
        mount_point(archive, outer->paths[files[place]], outer->paths.size() == 1, are_classes);
    // Of two members with one name, extracting would leave the later. In a shard they are two samples.
    const bool is_shard = has_notes_at_top(archive);
    std::map<std::string_view, size_t> latest;
    for (size_t member = 0; member < archive.members.size(); ++member)
      latest[archive.members[member].name] = member;
    for (size_t member = 0; member < archive.members.size(); ++member) {
      const std::string& name = archive.members[member].name;
      const bool may_repeat = (is_shard || files.size() > 1) && has_picture_extension(name);
      if (is_clutter(name) || (latest[name] != member && !(is_shard && may_repeat))) continue;
      std::optional<std::string> path = point.prefix + name.substr(point.removed);
      if (may_repeat) path = picture_paths.claim(*path, {&archive, member});
      if (!path) continue;
      tree.paths.push_back(*path);
      mounted->entries.push_back({&archive, member});
    }
  }
  for (size_t file = 0; file < outer->paths.size(); ++file) {
    if (is_archive(outer->paths[file])) continue;
    tree.paths.push_back(outer->paths[file]);
    mounted->entries.push_back({nullptr, file});
  }

  read_through(mounted, tree);
  return std::make_shared<const FileTree>(std::move(tree));
}

/// The same tree, in which one file is decompressed once however often it is opened.
SharedTree with_file_kept_open(const FileTree& tree, size_t kept) {
  FileTree copy = tree;
  copy.open = [open = tree.open, kept, blob = gunzip_to_disk(tree.open(kept))](size_t file) {
    return file == kept ? blob : open(file);
  };
  return std::make_shared<const FileTree>(std::move(copy));
}

/// The archives that are the data or, beside splits that have been extracted, those that hold another split.
std::vector<size_t> find_archives(const FileTree& tree) {
  std::vector<size_t> files = find_containers(tree, is_archive);
  if (!files.empty() || std::ranges::none_of(tree.paths, is_archive)) return files;
  std::set<SplitKind> extracted{SplitKind::other};
  for (const std::string& path : tree.paths) {
    if (has_picture_extension(path)) extracted.insert(kind_of_split(split_word_in(folder_of(path))));
  }
  if (extracted.size() == 1) return {};
  for (const size_t file : natural_order(tree.paths)) {
    const std::string& path = tree.paths[file];
    if (is_archive(path) && !extracted.contains(kind_of_split(split_word_in(path)))) files.push_back(file);
  }
  return files;
}

}  // namespace

std::optional<Data> read_archives(const SharedTree& tree, const DataOptions& options) {
  std::vector<size_t> files = find_archives(*tree);
  if (files.empty()) {
    mention_other_archives(*tree, {});
    return std::nullopt;
  }

  // One shard tells whether they are WebDataset's. A test shard may not, having no labels.
  const auto labelled = std::ranges::find_if(
      files, [&](size_t file) { return kind_of_split(split_word_in(tree->paths[file])) != SplitKind::test; });
  const size_t witness = labelled == files.end() ? files[0] : *labelled;
  SharedTree current = with_file_kept_open(*tree, witness);
  Blob witness_file = current->open(witness);
  const ShardScanner scan =
      remembering([&](const Blob& file) { return scan_webdataset(file, options); }, "webdataset", options);
  const auto has_label = [](const ShardRecord& record) {
    return record.number || !record.class_name.empty();
  };
  const bool names_give_labels = !options.labels.empty() || !options.label_regex.empty();
  if (!names_give_labels && std::ranges::any_of(scan(witness_file), has_label)) {
    if (find_containers(*tree, is_archive).empty()) {
      refuse("{} has both shards, such as {}, and folders of pictures; store every split in one form",
             tree->location, tree->paths[witness]);
    }
    return data_of_shards(
        scan_shards(*current, files, scan, options), [](const Array& picture) { return picture; },
        class_names_in(*current, "classes.txt"));
  }

  for (int depth = 0; !files.empty(); ++depth) {
    if (depth == kMaxArchiveDepth)
      refuse("{} has archives within archives within archives; extract it first", tree->location);
    mention_other_archives(*current, {files.begin(), files.end()});
    current = mount_archives(current, files, names_give_labels);
    files = find_archives(*current);
  }
  return recognise(current, options);
}

}  // namespace sculler
