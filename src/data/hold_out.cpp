// What is computed here is stored with checkpoints, so it may never change.

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/errors.h"
#include "base/system.h"
#include "data/identity.h"
#include "io/unicode.h"

namespace sculler {
namespace {

uint64_t hash_of(const std::string& name, uint64_t seed) {
  const std::string composed = nfc(name);
  return XXH3_64bits_withSeed(composed.data(), composed.size(), seed);
}

/// Samples that go to one side together. Those of the lowest rank are held out first.
struct Bundle {
  std::pair<uint64_t, int64_t> rank;  ///< The least of its samples' hashes, and that sample.
  std::vector<int64_t> samples{};
};

/// Joins each sample to its original, and to its group.
std::vector<Bundle> ranked_bundles(const Dataset& dataset, std::vector<int64_t> joined_to, uint64_t seed) {
  const auto root_of = [&](int64_t index) {
    for (; joined_to[index] != index; index = joined_to[index])
      joined_to[index] = joined_to[joined_to[index]];
    return index;
  };
  std::vector<std::pair<uint64_t, int64_t>> ranks(dataset.size);
  for (int64_t index = 0; index < dataset.size; ++index)
    ranks[index] = {hash_of(dataset.group ? dataset.group(index) : dataset.name(index), seed), index};
  std::ranges::sort(ranks);
  for (size_t place = 1; dataset.group && place < ranks.size(); ++place) {
    if (ranks[place].first != ranks[place - 1].first) continue;
    const int64_t root = root_of(ranks[place - 1].second);
    joined_to[root_of(ranks[place].second)] = root;
  }

  std::vector<Bundle> bundles;
  std::vector<int64_t> bundle_of_root(dataset.size, -1);
  for (const auto& rank : ranks) {
    int64_t& bundle = bundle_of_root[root_of(rank.second)];
    if (bundle < 0) {
      bundle = std::ssize(bundles);
      bundles.push_back({rank});
    }
    bundles[bundle].samples.push_back(rank.second);
  }
  return bundles;
}

/// Which samples are held out so far.
class HeldSamples {
 public:
  HeldSamples(const Dataset& dataset, bool keeps_classes) : dataset_(dataset), held_(dataset.size) {
    for (int64_t index = 0; keeps_classes && index < dataset.size; ++index) {
      for (const int32_t label : labels_of(dataset, index)) ++in_training_[label];
    }
  }

  bool contains(int64_t index) const { return held_[index]; }
  int64_t count() const { return count_; }

  /// Returns false, and holds nothing, if training would lose a class that it must keep.
  bool hold(const Bundle& bundle) {
    std::map<int32_t, int64_t> taken;
    for (size_t place = 0; !in_training_.empty() && place < bundle.samples.size(); ++place) {
      for (const int32_t label : labels_of(dataset_, bundle.samples[place])) {
        if (++taken[label] == in_training_[label]) return false;
      }
    }
    for (const auto& [label, count] : taken) in_training_[label] -= count;
    for (const int64_t index : bundle.samples) held_[index] = true;
    count_ += std::ssize(bundle.samples);
    return true;
  }

 private:
  const Dataset& dataset_;
  std::vector<bool> held_;
  int64_t count_ = 0;
  std::map<int32_t, int64_t> in_training_;
};

void hold_share_of_classes(const Dataset& dataset, const std::vector<Bundle>& bundles, double fraction,
                           HeldSamples& held) {
  using Ranked = std::vector<size_t>;
  std::map<int32_t, Ranked> by_class;
  for (size_t place = 0; place < bundles.size(); ++place)
    by_class[dataset.label(bundles[place].rank.second)].push_back(place);

  const auto share_of = [&](const Ranked& places) {
    return std::min<int64_t>(std::llround(fraction * places.size()), std::ssize(places) - 1);
  };
  const auto hold = [&](const Ranked& places, int64_t count) {
    for (const size_t place : places) count -= count > 0 && held.hold(bundles[place]);
  };
  // Classes too small to give a sample each give their share together.
  Ranked rare;
  for (const auto& [label, places] : by_class) {
    if (share_of(places) == 0) rare.insert(rare.end(), places.begin(), places.end());
    hold(places, share_of(places));
  }
  std::ranges::sort(rare);
  hold(rare, std::max<int64_t>(share_of(rare), held.count() == 0 && bundles.size() > 1 ? 1 : 0));
}

void hold_whole_groups(const Dataset& dataset, const std::vector<Bundle>& groups, double fraction,
                       HeldSamples& held) {
  if (groups.size() < 2) {
    refuse(
        "`group_column` gives one group, or groups that share copies of pictures, so none can be held out; "
        "leave it out, or pass `val_split` ''");
  }
  for (const Bundle& group : groups) {
    // Training keeps one at least.
    if (held.count() >= fraction * dataset.size || (&group == &groups.back() && held.count() > 0)) break;
    held.hold(group);
  }
}

HeldOut parted(const Dataset& dataset, const std::function<bool(int64_t)>& is_held) {
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
  for (int64_t index = 0; index < dataset.size; ++index)
    (is_held(index) ? validation : train).push_back(index);
  return {subset(dataset, std::move(train)), subset(dataset, std::move(validation))};
}

void check_hold_out(const Dataset& dataset, double fraction) {
  if (!(fraction > 0 && fraction < 1)) refuse("`val_fraction` must lie between 0 and 1, but is {}", fraction);
  if (dataset.size < 2) refuse("{} pictures are too few to hold some out for validation", dataset.size);
}

HeldOut hold_bundles(const Dataset& dataset, const std::vector<Bundle>& bundles, double fraction,
                     bool keeps_classes) {
  HeldSamples held(dataset, keeps_classes);
  (dataset.group ? hold_whole_groups : hold_share_of_classes)(dataset, bundles, fraction, held);
  return parted(dataset, [&](int64_t index) { return held.contains(index); });
}

bool shares_a_class(const HeldOut& parts) {
  std::set<int32_t> trained;
  for (int64_t index = 0; index < parts.train.size; ++index) {
    for (const int32_t label : labels_of(parts.train, index)) trained.insert(label);
  }
  for (int64_t index = 0; index < parts.validation.size; ++index) {
    for (const int32_t label : labels_of(parts.validation, index)) {
      if (trained.contains(label)) return true;
    }
  }
  return false;
}

}  // namespace

HeldOut hold_out(const Dataset& dataset, double fraction, uint64_t seed) {
  check_hold_out(dataset, fraction);
  const std::vector<Bundle> bundles = ranked_bundles(dataset, originals_of(dataset, usable_cores()), seed);
  HeldOut parts = hold_bundles(dataset, bundles, fraction, /*keeps_classes=*/!dataset.text);
  if (parts.validation.size > 0) return parts;
  if (!dataset.group) {
    refuse(
        "no picture can be held out for validation, since each is the only one of its class or a copy of "
        "that; "
        "add pictures, or pass `val_split` '' to train without validation");
  }
  // Every group has a class to itself, so training must do without some.
  parts = hold_bundles(dataset, bundles, fraction, /*keeps_classes=*/false);
  if (!shares_a_class(parts)) {
    refuse(
        "the groups of `group_column` that would be held out have no class that training would see; choose "
        "another column, or pass `val_split` '' to train without validation");
  }
  return parts;
}

std::vector<std::vector<int64_t>> shuffled_bundles(const Dataset& dataset, std::vector<int64_t> originals,
                                                   uint64_t seed) {
  std::vector<std::vector<int64_t>> bundles;
  for (Bundle& bundle : ranked_bundles(dataset, std::move(originals), seed))
    bundles.push_back(std::move(bundle.samples));
  return bundles;
}

HeldOut hold_out_by_names(const Dataset& dataset, double fraction, uint64_t seed) {
  check_hold_out(dataset, fraction);
  std::vector<int64_t> alone(dataset.size);
  std::iota(alone.begin(), alone.end(), 0);
  return hold_bundles(dataset, ranked_bundles(dataset, std::move(alone), seed), fraction,
                      /*keeps_classes=*/false);
}

HeldOut split_by(const Dataset& dataset, const std::function<bool(const std::string&)>& is_validation) {
  return parted(dataset, [&](int64_t index) { return is_validation(dataset.name(index)); });
}

std::string fingerprint(const Dataset& dataset) {
  // A sum, so that the order of the samples does not matter.
  uint64_t digest = 0;
  for (int64_t index = 0; index < dataset.size; ++index) {
    std::string name =
        dataset.group ? dataset.name(index) + "\n" + dataset.group(index) : dataset.name(index);
    for (const double value : dataset.values ? dataset.values(index) : std::vector<double>())
      name += fmt::format("\n{:016x}", std::bit_cast<uint64_t>(value));
    const std::vector<int32_t> labels = labels_of(dataset, index);
    for (const int32_t label : labels) digest += hash_of(name, label);
    if (labels.empty()) digest += hash_of(name, kNoLabel);
  }
  return fmt::format("{:016x}", digest);
}

}  // namespace sculler
