#pragma once

#include <tiffio.h>

#include <memory>

#include "image/codecs/codecs.h"

namespace sculler::image {

/// libtiff's view of a file in memory, at its first page.
class TiffFile {
 public:
  /// The most that a picture's levels, or one of its strips or tiles, may take.
  static constexpr int64_t kMostBytes = 1 << 30;

  explicit TiffFile(File file);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  /// Of the present page: its own value, or the format's default, or 0.
  template <class Number = uint16_t>
  Number field(uint32_t tag) const {
    Number value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  /// Refuses the file, with libtiff's reason.
  void expect(bool has_succeeded) const;

  /// Refuses a page whose strips or tiles pass the file's end.
  void expect_whole() const;

 private:
  File file_;
  uint64_t position_ = 0;
  std::string error_ = "no reason given";
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace sculler::image
