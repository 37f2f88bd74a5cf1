#include "sculler/run/source.h"

#include "base/errors.h"
#include "data/data.h"
#include "data/names.h"
#include "io/storage.h"

namespace sculler {
namespace {

std::string label_file_of(const DataOptions& options) {
  return std::string(file_name_of(shown_location(options.labels.back())));
}

}  // namespace

Data DataSource::open() const {
  if (!is_named()) refuse("there is no data; name its folder");
  DataOptions own = options;
  own.fetches_in_blocks = options.fetches_in_blocks || loading.shuffle == "blocks";
  return open_data(data_dir, own);
}

void DataSource::pick_channels_as(const ModelCard& card) {
  if (options.picked_channels.empty()) options.picked_channels = card.picked_channels;
}

std::optional<LabelSplit> DataSource::label_split() const {
  if (options.labels.empty()) return std::nullopt;
  return LabelSplit{label_file_of(options), options.split_column, options.val_fold, options.group_column};
}

void DataSource::split_as(const std::optional<LabelSplit>& earlier) {
  const bool is_given =
      !options.split_column.empty() || !options.val_fold.empty() || !options.group_column.empty();
  if (is_given || !earlier || options.labels.empty()) return;
  // The names of several files may be stored with commas between.
  if (earlier->labels != label_file_of(options) && !earlier->labels.ends_with("," + label_file_of(options)))
    return;
  options.split_column = earlier->split_column;
  options.val_fold = earlier->val_fold;
  options.group_column = earlier->group_column;
}

Dataset choose_split(const Data& data, const std::string& split, Name option) {
  if (!data.has_splits()) {
    // As in timm, the folder that was named stands for a usual split that is not in it.
    const bool names_whole = split == "all" || split.find_first_not_of("./") == std::string::npos;
    if (kind_of_split(split) == SplitKind::other && !names_whole)
      refuse("{} is '{}', and the data has no such split; correct it, or leave it out", option, split);
    return data.splits["all"];
  }
  const std::string found = find_split(data, split);
  const std::string unlabelled = find_split(data.unlabelled.names(), split);
  if (found.empty() && !unlabelled.empty() && kind_of_split(unlabelled) == kind_of_split(split)) {
    refuse("the split '{}' has no labels; pass `labels` FILE, or sort it into a folder for each class",
           unlabelled);
  }
  if (found.empty())
    refuse("the data has no split '{}'; pass {} with one of {}", split, option,
           abridged(data.splits.names(), 6));
  return data.splits[found];
}

Dataset choose_pictures(const Data& data, const std::string& split, Name option) {
  if (data.unlabelled.contains(split) && !data.splits.contains(split)) return data.unlabelled[split];
  Data all = data;
  all.splits.merge(data.unlabelled);
  return choose_split(all, split, option);
}

}  // namespace sculler
