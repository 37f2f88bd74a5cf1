#include <re2/re2.h>

#include <map>

#include "base/errors.h"
#include "data/names.h"
#include "data/sources/shards.h"
#include "io/unicode.h"

namespace sculler {
namespace {

/// The paths of shards that are named alike, by their numbers.
using ShardSeries = std::map<int, std::string>;

/// `total` is 0 where the names do not give it.
void refuse_gaps(const FileTree& tree, const ShardSeries& series, int64_t total) {
  const int64_t present = std::ssize(series);
  const int first = series.begin()->first;
  const int64_t span = series.rbegin()->first - first + 1;
  // Other numbers may be years, or count samples.
  if (total == 0 && first <= 1 && span <= 2 * present) total = span;
  if (present >= total) return;
  refuse(
      "{} has only {} of the {} shards like {}; copy the rest, or name those to use by a pattern with "
      "braces, "
      "such as 'NAME-{{000..003}}.tar'",
      tree.location, present, total, series.begin()->second);
}

}  // namespace

void refuse_missing_shards(const FileTree& tree, const std::vector<size_t>& files) {
  static const RE2 numbered(R"((.*?)(\d{1,9})(?:-of-(\d{1,9})(?:-[0-9a-f]{16})?)?[^\d/]*)", RE2::Latin1);
  // A family's series differ only in their folders and in the names of their splits.
  std::map<std::pair<std::string, int64_t>, std::map<std::string, ShardSeries>> families;
  for (const size_t file : files) {
    std::string prefix;
    std::string number;
    std::string total;
    if (!RE2::FullMatch(tree.paths[file], numbered, &prefix, &number, &total)) continue;
    std::string stem = lower_case(file_name_of(prefix));
    const std::string split = split_word_in(stem);
    stem.erase(stem.rfind(split), split.size());
    families[{stem, total.empty() ? 0 : std::stoi(total)}][prefix][std::stoi(number)] = tree.paths[file];
  }
  for (const auto& [key, family] : families) {
    // Where no number comes twice, one series has been dealt to the splits.
    ShardSeries joined;
    size_t count = 0;
    for (const auto& [prefix, series] : family) {
      joined.insert(series.begin(), series.end());
      count += series.size();
    }
    if (joined.size() == count) {
      refuse_gaps(tree, joined, key.second);
    } else {
      for (const auto& [prefix, series] : family) refuse_gaps(tree, series, key.second);
    }
  }
}

}  // namespace sculler
