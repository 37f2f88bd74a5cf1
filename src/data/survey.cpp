// Looking at a data set's pictures before they are used.

#include <algorithm>
#include <map>
#include <mutex>

#include "base/errors.h"
#include "base/system.h"
#include "data/bad_files.h"
#include "data/block_shuffle.h"
#include "data/data.h"
#include "data/picture_cache.h"

namespace sculler {

std::vector<BadFile> find_bad_files(const Dataset& dataset, int threads) {
  std::mutex mutex;
  std::map<int64_t, std::string> reasons;
  const std::vector<int64_t> order = stored_order(dataset);
  parallel_for(dataset.size, threads, [&](int64_t rank) {
    const int64_t index = order[rank];
    const auto fault = fault_of([&] { picture_of(dataset.read(index), Picture::Reads::once); });
    const std::lock_guard lock(mutex);
    if (fault) reasons[index] = *fault;
  });
  std::vector<BadFile> bad;
  bad.reserve(reasons.size());
  for (const auto& [index, reason] : reasons) bad.push_back({dataset.name(index), reason});
  return bad;
}

Dataset few_samples(const Dataset& dataset) {
  static constexpr int64_t kFew = 32;
  if (!dataset.prefetch || !dataset.place) return spread_samples(dataset, kFew);
  // Each stretch of a remote file costs a download of megabytes, on every host.
  std::vector<int64_t> stored = stored_order(dataset);
  stored.resize(std::min(kFew, dataset.size));
  return subset(dataset, stored);
}

PictureSizes probe_sizes(const Dataset& all) {
  const Dataset dataset = few_samples(all);
  PictureSizes sizes;
  std::string complaint = "there are none";
  for (int64_t index = 0; index < dataset.size; ++index) {
    try {
      const Picture picture = picture_of(dataset.read(index), Picture::Reads::once);
      sizes.height = std::max(sizes.height, picture.height());
      sizes.width = std::max(sizes.width, picture.width());
      sizes.channels = std::max(sizes.channels, picture.channels());
      sizes.aspect = std::max(sizes.aspect, 1.0 * picture.width() / picture.height());
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::input) throw;
      complaint = fmt::format("{}: {}", dataset.name(index), error.what());
    }
  }
  if (sizes.channels == 0)
    refuse("no picture can be read ({}); `sculler inspect` lists the bad files", complaint);
  return sizes;
}

}  // namespace sculler
