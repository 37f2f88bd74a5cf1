// Picture files of every format. A file that decodes must give the same crop however it is held.

#include <cstdlib>

#include "image/transform.h"
#include "sculler/base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sculler;
  static const Transform transform({.height = 9, .width = 35, .exif = true, .background = {1, 2, 3}},
                                   Augmentation{.vflip = 0.5});
  Picture picture;
  std::array<uint8_t, size_t{9} * 35 * 3> direct{};
  std::array<uint8_t, size_t{9} * 35 * 3> stored{};
  try {
    picture = Picture::decode(std::as_bytes(std::span(data, size)), Picture::Reads::once);
    transform(picture, Random(size), direct);  // It refuses levels that it would clip.
  } catch (const Error&) {
    return 0;
  }
  transform(Picture::from_stored(picture.stored()), Random(size), stored);
  if (direct != stored) std::abort();
  return 0;
}
