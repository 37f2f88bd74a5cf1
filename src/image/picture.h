#pragma once

#include <memory>
#include <span>
#include <string>

#include "sculler/base/array.h"

namespace sculler {

/// Two values of Preprocessing::white_level.
inline constexpr int kFullWhiteLevel = 65535;
inline constexpr int kLevelsAsInPillow = 0;

/// A picture in the form from which crops are read fastest: coefficient tiles for most JPEGs, else pixels.
/// Copies share it, and any number of threads may read it.
class Picture {
 public:
  /// How often the picture will be read. Both give the same bytes; `once` skips the packing of tiles.
  enum class Reads { once, many };

  /// Holds nothing, and may only be assigned to.
  Picture() = default;

  /// Decodes a file, whose format is told from its bytes. The Error for a bad file gives the reason alone.
  /// With `picks`, which count from 1, it has only those of the file's channels.
  static Picture decode(std::span<const std::byte> bytes, Reads reads, std::span<const int> picks = {});

  /// The same of a picture that is decoded already, and has no floats.
  Picture with_channels(std::span<const int> picks) const;

  /// Wraps u8 [height, width, 1 or 3] without a copy.
  static Picture from_pixels(Array pixels);

  int width() const;
  int height() const;

  /// 1 for a grey picture, else 3.
  int channels() const;

  /// What keeping this picture costs.
  size_t memory_bytes() const;

  /// The file's EXIF orientation, 1 to 8. The picture itself, and its sides, are as the file stores them.
  int orientation() const;

  bool has_transparency() const;

  /// Whether the picture is held as a JPEG's coefficients, which take about as much room as the file.
  bool is_tiled() const;

  /// Whether the file has 16 bits or floats. Until `with_white_level`, everything else takes 65535 for white.
  bool is_wide() const;

  /// Those levels as the file has them. Empty unless the picture is wide.
  std::span<const std::byte> wide_bytes() const;

  /// Of a wide picture: the least of 255, 1023, 4095, 16383 and 65535 that none of its levels passes, or else
  /// the last. Floats may have any power of two less one.
  int least_white_level() const;

  /// A wide picture in 8 bits, and any other as it is. Refuses one of which more than specks would be
  /// clipped.
  Picture with_white_level(int white_level) const;

  /// The whole picture as u8 [height, width, channels], without its transparency or orientation.
  Array pixels() const;

  /// The picture as u8 [size], from which `from_stored` makes one that gives the same crops.
  Array stored() const;

  /// Wraps what `stored` gave, at any alignment, without a copy. Damaged bytes are an Error, here or when a
  /// crop is read, or give wrong pixels; they never cause a read out of bounds.
  static Picture from_stored(const Array& bytes);

  struct Impl;
  const Impl& impl() const { return *impl_; }

 private:
  explicit Picture(Impl impl);

  std::shared_ptr<const Impl> impl_;
};

/// A PNG file of u8 [height, width, 1 or 3], or 2 or 4 with alpha. An EXIF orientation other than 1 is
/// recorded.
std::string encode_png(const Array& pixels, int orientation = 1);

/// Whether a file's first kPictureHeadBytes are those of a PNG of 16 bits, or of any TIFF.
inline constexpr int kPictureHeadBytes = 25;
bool may_be_wide(std::span<const std::byte> head);

/// A PNG file with all of the picture's levels, and its orientation. Refuses floats.
std::string encode_losslessly(const Picture& picture);

/// A JPEG file of u8 [height, width, 1 or 3], with chroma at half the resolution.
std::string encode_jpeg(const Array& pixels, int quality = 90, int orientation = 1);

/// A file of the picture with no side longer than `max_side`, which keeps its orientation: a PNG if it has
/// transparency or 16 bits, else a JPEG. Refuses floats.
std::string encode_shrunk(const Picture& picture, int max_side, int quality = 90);

}  // namespace sculler
