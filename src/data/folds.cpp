#include "data/folds.h"

#include <map>
#include <numeric>
#include <set>

#include "data/identity.h"

namespace sculler {
namespace {

using Strata = std::map<int32_t, int64_t>;  ///< How many samples there are of each.

// What the folds share out evenly: classes, or tenths of the range of the first number.
std::vector<std::vector<int32_t>> strata_of(const Dataset& dataset) {
  std::vector<std::vector<int32_t>> strata(dataset.size);
  std::vector<double> numbers;
  for (int64_t index = 0; dataset.values && index < dataset.size; ++index)
    numbers.push_back(dataset.values(index).at(0));
  std::ranges::sort(numbers);
  for (int64_t index = 0; index < dataset.size; ++index) {
    if (dataset.values) {
      const int64_t below = std::ranges::lower_bound(numbers, dataset.values(index)[0]) - numbers.begin();
      strata[index] = {static_cast<int32_t>(10 * below / dataset.size)};
    } else if (!dataset.text) {
      strata[index] = labels_of(dataset, index);
    }
  }
  return strata;
}

struct Parcel {
  std::vector<int64_t> samples;
  Strata strata{};
  std::pair<int64_t, int32_t> rarest{std::numeric_limits<int64_t>::max(), 0};  ///< Its size, and its number.
};

}  // namespace

std::vector<int> folds_of(const Dataset& dataset, std::vector<int64_t> originals, int count, uint64_t seed) {
  const std::vector<std::vector<int32_t>> strata = strata_of(dataset);
  Strata totals;
  for (const std::vector<int32_t>& own : strata) {
    for (const int32_t stratum : own) ++totals[stratum];
  }
  std::vector<Parcel> parcels;
  for (std::vector<int64_t>& samples : shuffled_bundles(dataset, std::move(originals), seed)) {
    Parcel& parcel = parcels.emplace_back(Parcel{std::move(samples)});
    for (const int64_t index : parcel.samples) {
      for (const int32_t stratum : strata[index]) {
        ++parcel.strata[stratum];
        parcel.rarest = std::min(parcel.rarest, {totals[stratum], stratum});
      }
    }
  }
  // What is hardest to share out goes first.
  std::ranges::stable_sort(parcels, {}, [](const Parcel& parcel) {
    return std::pair(-std::ssize(parcel.samples), parcel.rarest);
  });

  std::vector<int> folds(dataset.size);
  std::vector<Strata> held(count);
  std::vector<int64_t> sizes(count);
  std::vector<std::pair<double, int64_t>> crowding(count);
  for (const Parcel& parcel : parcels) {
    for (int fold = 0; fold < count; ++fold) {
      crowding[fold] = {0, sizes[fold]};
      for (const auto& [stratum, own] : parcel.strata)
        crowding[fold].first += 1.0 * own * held[fold][stratum] / totals[stratum] / totals[stratum];
    }
    const int fold = static_cast<int>(std::ranges::min_element(crowding) - crowding.begin());
    for (const auto& [stratum, own] : parcel.strata) held[fold][stratum] += own;
    for (const int64_t index : parcel.samples) folds[index] = fold;
    sizes[fold] += std::ssize(parcel.samples);
  }
  return folds;
}

std::vector<bool> taught_by_other_folds(const Dataset& dataset, const std::vector<int>& folds) {
  // A sample of no class, or of a text, needs only that there is another fold.
  const auto needs_of = [&](int64_t index) {
    std::vector<int32_t> needs = dataset.text ? std::vector<int32_t>() : labels_of(dataset, index);
    needs.push_back(kNoLabel);
    return needs;
  };
  std::map<int32_t, std::set<int>> found_in;
  for (int64_t index = 0; index < dataset.size; ++index) {
    for (const int32_t label : needs_of(index)) found_in[label].insert(folds[index]);
  }
  std::vector<bool> taught(dataset.size);
  for (int64_t index = 0; index < dataset.size; ++index) {
    taught[index] =
        std::ranges::all_of(needs_of(index), [&](int32_t label) { return found_in[label].size() > 1; });
  }
  return taught;
}

}  // namespace sculler
