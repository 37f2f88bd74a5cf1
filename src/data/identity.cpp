#include "data/identity.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include "base/system.h"
#include "data/bad_files.h"
#include "data/block_shuffle.h"
#include "data/picture_cache.h"
#include "io/storage.h"

namespace sculler {
namespace {

/// A file's end holds a PNG's checksums and a JPEG's last blocks, where many files begin alike.
constexpr int64_t kTailBytes = 256;

uint64_t digest_of_sample(const Dataset& dataset, int64_t index) {
  const Sample sample = dataset.read(index);
  return sample.digest ? sample.digest : digest_of(picture_of(sample, Picture::Reads::once));
}

uint64_t digest_of_tail(const Dataset& dataset, int64_t index) {
  const int64_t size = dataset.byte_count(index);
  const Array tail = dataset.read_part(index, size - std::min(size, kTailBytes), std::min(size, kTailBytes));
  return XXH3_64bits(tail.bytes().data(), tail.size());
}

/// Narrows the samples of some data sets, which are numbered as if put end to end, down to the copies.
class CopyFinder {
 public:
  /// With two data sets, only a picture that is in both counts.
  CopyFinder(std::vector<const Dataset*> datasets, int threads)
      : datasets_(std::move(datasets)), threads_(threads) {
    for (const Dataset* dataset : datasets_) suspects_.resize(suspects_.size() + dataset->size);
    for (int64_t place = 0; place < std::ssize(suspects_); ++place) suspects_[place].place = place;
  }

  /// Calls `found(place, first)` for each sample that is or has a copy, with the first place of its picture.
  template <class Found>
  void run(Found found) && {
    const bool may_read = all_have(&Dataset::read) && std::ranges::all_of(datasets_, is_cheap_to_read);
    if (all_have(&Dataset::byte_count))
      narrow([](const Dataset& dataset, int64_t index) { return dataset.byte_count(index); });

    const auto checksum = [](const Dataset& dataset, int64_t index) { return dataset.checksum(index); };
    const auto has_checksum = [&](const Suspect& suspect) { return ask(checksum, suspect.place) != 0; };
    if (all_have(&Dataset::checksum) && std::ranges::all_of(suspects_, has_checksum)) {
      narrow(checksum);
    } else if (!may_read) {
      return;
    } else if (all_have(&Dataset::byte_count) && all_have(&Dataset::read_part)) {
      narrow(digest_of_tail);
    }
    if (may_read) narrow(digest_of_sample);

    for (size_t rank = 0, first = 0; rank < suspects_.size(); ++rank) {
      if (suspects_[rank].key != suspects_[first].key) first = rank;
      found(suspects_[rank].place, suspects_[first].place);
    }
  }

 private:
  struct Suspect {
    uint64_t key = 0;  ///< Of all that has been compared.
    int64_t place = 0;
    auto operator<=>(const Suspect&) const = default;
  };

  static bool is_cheap_to_read(const Dataset* dataset) {
    if (!dataset->prefetch) return true;
    if (!dataset->byte_count) return false;
    int64_t bytes = 0;
    for (int64_t index = 0; index < dataset->size && bytes <= kSmallRemoteBytes; ++index)
      bytes += dataset->byte_count(index);
    return bytes <= kSmallRemoteBytes;
  }

  template <class Getter>
  bool all_have(Getter Dataset::* getter) const {
    return std::ranges::all_of(datasets_,
                               [&](const Dataset* dataset) { return dataset->*getter != nullptr; });
  }

  bool is_of_first(int64_t place) const { return place < datasets_[0]->size; }

  template <class Question>
  uint64_t ask(Question question, int64_t place) const {
    return is_of_first(place) ? question(*datasets_[0], place)
                              : question(*datasets_[1], place - datasets_[0]->size);
  }

  /// Keeps the suspects that another answers like. One that answers 0, or cannot be read, is no copy.
  template <class Question>
  void narrow(Question question) {
    // In the order in which they are stored, which disks like.
    std::ranges::sort(suspects_, {}, &Suspect::place);
    parallel_for(std::ssize(suspects_), threads_, [&](int64_t rank) {
      Suspect& suspect = suspects_[rank];
      uint64_t answer = 0;
      fault_of([&] { answer = ask(question, suspect.place); });
      suspect.key = answer ? XXH3_64bits_withSeed(&answer, sizeof answer, suspect.key) : 0;
    });
    std::ranges::sort(suspects_);
    std::vector<Suspect> kept;
    for (auto first = suspects_.begin(); first != suspects_.end();) {
      const auto end =
          std::find_if(first, suspects_.end(), [&](const Suspect& other) { return other.key != first->key; });
      const bool has_copies = datasets_.size() == 1
                                  ? end - first > 1
                                  : is_of_first(first->place) && !is_of_first((end - 1)->place);
      if (has_copies && first->key != 0) kept.insert(kept.end(), first, end);
      first = end;
    }
    suspects_ = std::move(kept);
  }

  std::vector<const Dataset*> datasets_;
  int threads_;
  std::vector<Suspect> suspects_;
};

}  // namespace

uint64_t digest_of(const Picture& picture) {
  const Array stored = picture.stored();
  uint64_t digest = XXH3_64bits(stored.bytes().data(), stored.size());
  if (picture.is_wide())
    digest = XXH3_64bits_withSeed(picture.wide_bytes().data(), picture.wide_bytes().size(), digest);
  return std::max<uint64_t>(digest, 1);
}

std::vector<uint64_t> digests_of(const Dataset& dataset, int threads) {
  std::vector<uint64_t> digests(dataset.size);
  const std::vector<int64_t> order = stored_order(dataset);
  parallel_for(dataset.size, threads, [&](int64_t rank) {
    fault_of([&] { digests[order[rank]] = digest_of_sample(dataset, order[rank]); });
  });
  return digests;
}

std::vector<int64_t> originals_of(const Dataset& dataset, int threads) {
  std::vector<int64_t> originals(dataset.size);
  std::iota(originals.begin(), originals.end(), 0);
  CopyFinder({&dataset}, threads).run([&](int64_t place, int64_t first) { originals[place] = first; });
  return originals;
}

std::vector<int64_t> copies_of_training(const Dataset& validation, const Dataset& train, int threads) {
  std::vector<int64_t> copies;
  CopyFinder({&validation, &train}, threads).run([&](int64_t place, int64_t /*first*/) {
    if (place < validation.size) copies.push_back(place);
  });
  std::ranges::sort(copies);
  return copies;
}

}  // namespace sculler
