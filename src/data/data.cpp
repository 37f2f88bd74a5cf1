#include "data/data.h"

#include <algorithm>
#include <filesystem>
#include <unordered_set>

#include "base/errors.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/labels/labels.h"
#include "data/labels/numbers.h"
#include "data/names.h"
#include "data/pack/pack.h"
#include "data/sources/named.h"
#include "data/sources/sources.h"
#include "io/patterns.h"
#include "io/unicode.h"

namespace sculler {
namespace {

void check_label_flags(const DataOptions& options) {
  if (options.numbers.value_or(false) && options.transcripts)
    refuse("labels are transcripts or numbers to predict, not both");
  if (!options.labels.empty() && !options.label_regex.empty())
    refuse("pass `labels` or `label_regex`, not both");
}

bool has_values(const Data& data) { return !data.splits.empty() && data.splits.begin()->second.values; }

Data with_picked_channels(Data data, const std::vector<int>& picks) {
  if (picks.empty()) return data;
  if ((picks.size() != 1 && picks.size() != 3) || std::ranges::min(picks) < 1)
    refuse("`picked_channels` takes one channel or three, counted from 1, such as 4 3 2");
  for (Dict<Dataset>* splits : {&data.splits, &data.unlabelled}) {
    for (const std::string& name : splits->names()) {
      Dataset dataset = (*splits)[name];
      dataset.read = [read = dataset.read, picks](int64_t index) {
        Sample sample = read(index);
        sample.picked_channels = picks;
        sample.digest = 0;
        return sample;
      };
      splits->set(name, dataset);
    }
  }
  return data;
}

Data read_source(const Storage& storage, const std::string& location, const DataOptions& options) {
  if (std::optional<Data> pack = read_pack(storage, location)) {
    if (!options.labels.empty() || !options.label_regex.empty()) {
      refuse("{} is a pack, which holds its labels; leave out `labels` and `label_regex`", location);
    }
    expect_no_columns(options);
    return *std::move(pack);
  }
  Data data = recognise(std::make_shared<const FileTree>(storage.list(location)), options);
  // A pack's classes were settled when it was made.
  if (options.class_map.empty() && !options.ignores_labels && !options.numbers.value_or(false) &&
      !has_values(data)) {
    if (!options.label_offset && options.classes.empty()) expect_counted_from_zero(data);
    expect_no_case_twins(data, options);
  }
  return data;
}

Data pictures_only(const Data& data) {
  Data bare{.unlabelled = data.unlabelled, .left_out = data.left_out};
  for (const auto& [name, dataset] : data.splits) bare.unlabelled.set(name, without_labels(dataset));
  return bare;
}

/// The same for every way of writing a local folder's path, through links too.
std::string real_folder(const std::string& folder) {
  if (is_remote(folder)) return folder;
  // An archive's path has a slash after it here, and is no folder.
  const std::string path = folder.size() > 1 ? folder.substr(0, folder.size() - 1) : folder;
  std::error_code absent;
  const std::filesystem::path real = std::filesystem::canonical(path.empty() ? "." : path, absent);
  return absent ? folder : (real / "").string();
}

/// What goes before the names of a location's pictures: itself, or the folder of a picture or a pattern.
std::string prefix_of_names(const std::string& location, bool is_picture) {
  std::string shown = shown_location(location);
  std::error_code ignored;
  if (is_picture) return shown.substr(0, shown.rfind('/') + 1);
  if (is_pattern(shown) && !std::filesystem::exists(location, ignored))
    return shown.substr(0, shown.rfind('/', shown.find_first_of("{*")) + 1);
  return shown.ends_with('/') ? shown : shown + "/";
}

/// Gives each picture a set of labels, or one label, as the model has it.
void fit_task(Data& data, bool multi_label) {
  for (const auto& [name, dataset] : Dict<Dataset>(data.splits)) {
    if (static_cast<bool>(dataset.label_set) == multi_label) continue;
    Dataset fitted = dataset;
    fitted.label_set = {};
    if (multi_label)
      fitted.label_set = [label = dataset.label](int64_t index) { return std::vector{label(index)}; };
    for (int64_t index = 0; !multi_label && index < dataset.size; ++index) {
      const size_t count = dataset.label_set(index).size();
      if (count == 1) continue;
      refuse("{} has {} labels, and the model gives a picture one; use a model that was trained on several",
             dataset.name(index), count);
    }
    data.splits.set(name, fitted);
  }
}

/// Folders, shards and arrays have only classes, whose names may be the numbers: ages/31/a.jpg.
void read_classes_as_values(Data& data) {
  const std::vector<std::string_view> names(data.classes.begin(), data.classes.end());
  const NumberCensus census = census_of(names);
  if (census.whole + census.decimals < std::ssize(names) || data.splits.begin()->second.label_set) {
    refuse(
        "the labels are classes ({}), and not numbers to predict; pass `labels` FILE or `label_regex` "
        "PATTERN",
        abridged(data.classes));
  }
  const auto numbers = std::make_shared<const std::vector<std::optional<double>>>(
      read_numbers(names, /*may_group_by_points=*/false, [](size_t) { return "as a class's name"; }));
  for (const std::string& name : data.splits.names()) {
    Dataset dataset = data.splits[name];
    dataset.values = [numbers, label = dataset.label](int64_t index) {
      return std::vector{(*numbers)[label(index)].value_or(0)};
    };
    dataset.label = [](int64_t) { return 0; };
    data.splits.set(name, dataset);
  }
  data.classes = {kUnnamedValue};
}

/// Gives numbers to predict the names of the model's outputs.
void fit_values(Data& data, const DataOptions& options) {
  if (!options.class_map.empty() || options.label_offset.value_or(0) != 0 || !options.label_delim.empty())
    refuse(
        "`class_map`, `label_offset` and `label_delim` are for classes, and the labels are numbers to "
        "predict");
  if (!has_values(data)) read_classes_as_values(data);
  if (data.classes.size() < options.classes.size()) {
    refuse(
        "the labels give a picture one number, and the model predicts {}; pass `labels` with those columns",
        abridged(options.classes, 12));
  }
  std::ranges::copy(options.classes, data.classes.begin());
}

void require_labels(const Data& data, const std::string& location) {
  if (data.splits.empty()) {
    refuse(
        "the pictures in {} have no labels; sort them into a folder for each class, or pass `labels` FILE or "
        "`label_regex` PATTERN (for shards, `target_keys`)",
        location);
  }
  if (data.classes.size() == 1 && !data.splits.begin()->second.label_set) {
    refuse(
        "all the pictures in {} have the one class '{}'; sort them into a folder for each class, or pass "
        "`labels` FILE or `label_regex` PATTERN",
        location, data.classes[0]);
  }
}

}  // namespace

std::vector<std::string> read_class_map(const std::string& location) {
  const Array file = Storage().open(location).read_all();
  return at_place(shown_location(location), [&] { return parse_class_map(utf8_text(file.bytes())); });
}

Data open_data(const std::string& location, const DataOptions& options) {
  check_label_flags(options);
  DataOptions resolved = options;
  const std::string where = locate_dataset(location, resolved);
  const Storage storage(options.disk_cache_bytes);
  if (options.ignores_labels) {
    resolved.labels.clear();
    resolved.label_regex.clear();
    return with_picked_channels(pictures_only(read_source(storage, where, resolved)),
                                options.picked_channels);
  }
  Data data = with_picked_channels(read_source(storage, where, resolved), options.picked_channels);

  if (has_values(data) || (options.numbers.value_or(false) && !data.splits.empty())) {
    fit_values(data, options);
    return data;
  }
  const bool has_map = !options.class_map.empty();
  if (options.label_offset.value_or(0) != 0) data = shift_classes(data, *options.label_offset);
  if (!options.transcripts) {
    if (options.multi_label) fit_task(data, *options.multi_label);
    data =
        fit_classes(data, has_map ? read_class_map(options.class_map) : std::vector<std::string>(), options);
    if (!has_map) expect_splits_are_trained(data, options);
  }
  if (options.need_labels && options.transcripts &&
      (data.splits.empty() || !data.splits.begin()->second.text)) {
    refuse(
        "the pictures in {} have no transcripts; pass `labels` FILE, with a name and a text on each line, or "
        "`label_regex` PATTERN",
        shown_location(where));
  }
  if (options.need_labels && !options.transcripts) require_labels(data, shown_location(where));
  return data;
}

Data open_pictures(const std::vector<std::string>& locations, const DataOptions& options) {
  if (locations.empty()) refuse("no pictures are named; pass their files or folders");
  const Storage storage(options.disk_cache_bytes);
  Data result;
  std::vector<Dataset> parts;
  std::unordered_set<std::string> listed;
  for (const std::string& location : locations) {
    DataOptions resolved{.need_labels = false,
                         .input_key = options.input_key,
                         .dataset = options.dataset,
                         .dataset_download = options.dataset_download,
                         .ignores_labels = true,
                         .max_bad_files = options.max_bad_files};
    const bool is_picture = has_picture_extension(shown_location(location)) &&
                            !(is_remote(location) && is_pattern(location)) && storage.has_file(location);
    const std::string where = is_picture ? location : locate_dataset(location, resolved);
    resolved.label_regex.clear();
    const Data data =
        is_picture
            ? Data{.unlabelled = {{"all", dataset_of_files(
                                              std::make_shared<const FileTree>(storage.list(where)), {0})}}}
            : pictures_only(read_source(storage, where, resolved));

    const std::string prefix = prefix_of_names(where, is_picture);
    const std::string real = real_folder(prefix);
    // A shard may repeat a name for another picture, so only earlier locations count.
    std::vector<std::string> own;
    for (const auto& [split, dataset] : data.unlabelled) {
      std::vector<int64_t> kept;
      for (int64_t index = 0; index < dataset.size; ++index) {
        if (!listed.contains(own.emplace_back(real + dataset.name(index)))) kept.push_back(index);
      }
      Dataset& part = parts.emplace_back(subset(dataset, std::move(kept)));
      part.name = [prefix, name = part.name](int64_t index) { return prefix + name(index); };
    }
    listed.insert(own.begin(), own.end());
    for (const BadFile& file : data.left_out)
      result.left_out.push_back({prefix + file.file, file.reason, "all"});
  }
  result.unlabelled.set("all", joined_pictures(std::move(parts)));
  return with_picked_channels(std::move(result), options.picked_channels);
}

Data label_by(const Data& data, const std::function<std::string(const std::string&)>& class_of) {
  Dict<Dataset> all = data.splits;
  all.merge(data.unlabelled);
  Dict<NamedSplit> splits;
  std::vector<BadFile> left_out = data.left_out;
  for (const auto& [name, dataset] : all) {
    std::vector<BadFile> passed_over;
    ClassCollector classes;
    std::vector<int64_t> kept;
    std::vector<int32_t> labels;
    for (int64_t index = 0; index < dataset.size; ++index) {
      const std::string label = class_of(dataset.name(index));
      if (label.empty()) {
        passed_over.push_back({dataset.name(index), "it has no label", name});
        continue;
      }
      kept.push_back(index);
      labels.push_back(classes.add(label));
    }
    Dataset labelled = kept.empty() ? dataset : with_labels(subset(dataset, kept), labels);
    labelled.label_set = {};
    labelled.values = {};
    if (!kept.empty()) left_out.insert(left_out.end(), passed_over.begin(), passed_over.end());
    splits.set(name, {labelled, classes.names()});
  }
  Data result = merge_classes(splits);
  result.left_out = std::move(left_out);
  return result;
}

std::string find_split(const std::vector<std::string>& names, const std::string& wanted) {
  if (const auto place = NameIndex(names).find(wanted)) return names[*place];

  const auto first_of = [&](SplitKind kind) {
    std::string found;
    for (const std::string& name : names) {
      if (kind_of_split(name) == kind && (found.empty() || lower_case(found) == "dev")) found = name;
    }
    return found;
  };
  const SplitKind kind = kind_of_split(wanted);
  if (kind == SplitKind::other) return "";
  const std::string synonym = first_of(kind);
  return synonym.empty() && kind == SplitKind::validation ? first_of(SplitKind::test) : synonym;
}

}  // namespace sculler
