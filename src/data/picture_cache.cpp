#include "data/picture_cache.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "data/identity.h"
#include "data/loader.h"
#include "data/memory_limit.h"
#include "io/unicode.h"

namespace sculler {
namespace {

/// Leaves room for a second loader's cache, the model and the system.
constexpr double kAutomaticShare = 0.4;

}  // namespace

Picture picture_of(const Sample& sample, Picture::Reads reads) {
  if (sample.pixels) return Picture::from_pixels(*sample.pixels).with_channels(sample.picked_channels);
  if (sample.stored) return Picture::from_stored(*sample.stored).with_channels(sample.picked_channels);
  if (!sample.encoded) fail("a sample has neither a file's bytes nor pixels");
  return Picture::decode(sample.encoded->bytes(), reads, sample.picked_channels);
}

PictureCache::PictureCache(Dataset dataset, int64_t capacity, int white_level, bool identifies)
    : dataset_(std::move(dataset)),
      kept_(capacity > 0 ? dataset_.size : 0),
      digests_(identifies ? dataset_.size : 0),
      white_level_(white_level),
      capacity_(capacity),
      room_(capacity),
      full_(capacity <= 0) {}

PictureCache::~PictureCache() {
  for (const auto& picture : kept_) delete picture.load();
}

void PictureCache::prefetch(int64_t index) const {
  if (kept_.empty() || !kept_[index].load()) dataset_.prefetch(index);
}

Picture PictureCache::get(int64_t index) {
  if (const Picture* kept = kept_.empty() ? nullptr : kept_[index].load()) return *kept;
  const Sample sample = dataset_.read(index);
  // Only decoding is worth saving.
  const bool keeps = !full_ && sample.encoded;
  Picture picture = picture_of(sample, keeps ? Picture::Reads::many : Picture::Reads::once);
  if (!digests_.empty() && digests_[index] == 0)
    digests_[index] = sample.digest ? sample.digest : digest_of(picture);
  if (picture.is_wide()) picture = picture.with_white_level(white_level_);
  if (keeps) keep(index, picture);
  return picture;
}

void PictureCache::keep(int64_t index, const Picture& picture) {
  const auto cost = static_cast<int64_t>(picture.memory_bytes() + sizeof(Picture));
  if (room_.fetch_sub(cost) < cost) {
    // One huge picture must not close the cache to the others.
    room_ += cost;
    if (room_ < capacity_ / 32) full_ = true;
    return;
  }
  const Picture* none = nullptr;
  const auto* copy = new Picture(picture);
  if (!kept_[index].compare_exchange_strong(none, copy)) {
    delete copy;  // Another thread was first.
    room_ += cost;
  }
}

int64_t parse_cache_size(const std::string& text) {
  if (lower_case(text) == "off") return 0;
  if (lower_case(text) == "auto") return static_cast<int64_t>(kAutomaticShare * available_memory());
  return parse_size(text, "`cache`, unless it is auto or off,");
}

}  // namespace sculler
