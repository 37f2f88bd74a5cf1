#include "image/picture.h"

#include <cmath>

#include "base/errors.h"
#include "image/crop.h"
#include "image/picture_impl.h"

namespace sculler {
namespace {

using image::Blocks;
using image::Decoded;
using image::File;
using image::has_text_at;
using image::Pixels;
using image::Tiles;

/// The start of a stored picture.
struct StoredHeader {
  enum Kind : uint8_t { tiles = 1, pixels = 2, pixels_and_alpha = 3 };

  uint8_t kind;
  uint8_t channels;
  uint8_t orientation;
  uint8_t reserved;
  uint32_t width;
  uint32_t height;
};
static_assert(sizeof(StoredHeader) == 12);

StoredHeader header_of(const Picture::Impl& picture, StoredHeader::Kind kind) {
  return {kind, static_cast<uint8_t>(picture.channels), static_cast<uint8_t>(picture.orientation),
          0,    static_cast<uint32_t>(picture.width),   static_cast<uint32_t>(picture.height)};
}

Picture::Impl holding(Decoded<Pixels> decoded) {
  const int channels = decoded.content.colour.dims()[2];
  return {decoded.width, decoded.height, channels, decoded.orientation, std::move(decoded.content)};
}

Picture::Impl holding(Decoded<Blocks> decoded) {
  const int channels = decoded.content.planes.size();
  return {decoded.width, decoded.height, channels, decoded.orientation, std::move(decoded.content)};
}

[[noreturn]] void refuse_unknown_format(File file) {
  struct Signature {
    size_t offset;
    std::string_view text;
    std::string_view format;
  };
  constexpr Signature kUnsupported[] = {
      {4, "jP  ", "JPEG 2000"}, {4, "JXL ", "JPEG XL"}, {0, "\xff\x0a", "JPEG XL"}};
  if (file.empty()) refuse("the file is empty");
  if (has_text_at(file, 0, "<")) refuse("the file is HTML or XML, not a picture");
  for (const auto& [offset, text, format] : kUnsupported) {
    if (has_text_at(file, offset, text)) refuse("{} is unsupported; convert the file to JPEG or PNG", format);
  }
  refuse("the file is not a JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC or AVIF");
}

Picture::Impl decode_file(File file) {
  if (has_text_at(file, 0, "\xff\xd8\xff")) {
    auto blocks = image::decode_jpeg_blocks(file);
    return blocks ? holding(std::move(*blocks)) : holding(image::decode_jpeg(file));
  }
  if (has_text_at(file, 0, "\x89PNG")) return holding(image::decode_png(file));
  if (has_text_at(file, 0, "RIFF") && has_text_at(file, 8, "WEBP")) return holding(image::decode_webp(file));
  if (has_text_at(file, 0, "GIF8")) return holding(image::decode_gif(file));
  if (has_text_at(file, 0, "BM")) return holding(image::decode_bmp(file));
  if (image::is_avif(file)) return holding(image::decode_avif(file));
  if (image::is_heif(file)) return holding(image::decode_heif(file));
  refuse_unknown_format(file);
}

File file_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

Array resized(const Picture& picture, int width, int height) {
  Array pixels(DType::u8, {height, width, picture.channels()});
  const image::Crop whole{image::Axis::whole(0, picture.width(), width),
                          image::Axis::whole(0, picture.height(), height), image::Interpolation::bicubic};
  read_crop(picture, whole,
            image::Destination::interleaved(pixels.values<uint8_t>().data(), width, picture.channels()));
  return pixels;
}

const image::WideLevels* wide_levels_of(const Picture::Impl& picture) {
  const auto* pixels = std::get_if<Pixels>(&picture.content);
  return pixels && pixels->wide ? &*pixels->wide : nullptr;
}

Array join_alpha(const Array& colour, const Array& alpha) {
  const int64_t channels = colour.dims()[2];
  Array joined(DType::u8, {colour.dims()[0], colour.dims()[1], channels + 1});
  const uint8_t* source = colour.values<uint8_t>().data();
  uint8_t* out = joined.values<uint8_t>().data();
  for (const uint8_t opacity : alpha.values<uint8_t>()) {
    out = std::copy_n(source, channels, out);
    *out++ = opacity;
    source += channels;
  }
  return joined;
}

Array with_alpha(const Picture& picture) {
  return picture.has_transparency()
             ? join_alpha(picture.pixels(), *std::get<Pixels>(picture.impl().content).alpha)
             : picture.pixels();
}

void expect_no_floats(const Picture& picture) {
  const image::WideLevels* wide = wide_levels_of(picture.impl());
  if (wide && wide->are_floats())
    refuse(
        "only unsigned levels of up to 16 bits can be saved anew; pack it as tiles, without `max_side` or "
        "`picked_channels`");
}

/// Refuses levels of which more than specks would be clipped, and floats that would all be nearly black.
void expect_in_range(const Picture& picture, const image::WideLevels& levels, int white_level) {
  static constexpr double kMostClippedShare = 0.01;
  static constexpr double kDimmestShare = 1.0 / 64;
  const double black = -kDimmestShare * white_level;
  if (share_outside(levels, black, white_level) > kMostClippedShare) {
    const double brightest = brightest_level(levels);
    if (brightest > kFullWhiteLevel || share_outside(levels, black, INFINITY) > kMostClippedShare / 2)
      refuse(
          "many of its levels are negative or above 65535; rescale the pictures, with NaN where they have no "
          "data");
    refuse("its levels reach {:g}, and all above {} would turn white; train with `white_level` {}", brightest,
           white_level, picture.least_white_level());
  }
  const double brightest = levels.are_floats() ? brightest_level(levels) : 0;
  if (brightest > 0 && brightest < 1.5 && brightest < kDimmestShare * white_level)
    refuse("its levels reach only {:g}, where {} is white; rescale the pictures, or pass `white_level`",
           brightest, white_level);
}

}  // namespace

Picture::Picture(Impl impl) : impl_(std::make_shared<const Impl>(std::move(impl))) {}

Picture Picture::decode(std::span<const std::byte> bytes, Reads reads, std::span<const int> picks) {
  const File file = file_of(bytes);
  if (image::is_tiff(file)) return Picture(holding(image::decode_tiff(file, picks)));
  const Picture picture = Picture(decode_file(file)).with_channels(picks);
  return reads == Reads::many && picture.is_tiled() ? from_stored(picture.stored()) : picture;
}

Picture Picture::with_channels(std::span<const int> picks) const {
  if (picks.empty()) return *this;
  const image::WideLevels* wide = wide_levels_of(*impl_);
  return Picture(holding(wide
                             ? image::from_wide_levels({image::picked(wide->values, picks, 2)}, orientation())
                             : image::split_alpha(image::picked(with_alpha(*this), picks), orientation())));
}

Picture Picture::from_pixels(Array pixels) {
  image::check_pixels(pixels);
  return Picture(holding(image::split_alpha(pixels)));
}

int Picture::width() const { return impl_->width; }
int Picture::height() const { return impl_->height; }
int Picture::channels() const { return impl_->channels; }
int Picture::orientation() const { return impl_->orientation; }
bool Picture::is_tiled() const { return !std::holds_alternative<Pixels>(impl_->content); }
bool Picture::has_transparency() const { return !is_tiled() && std::get<Pixels>(impl_->content).alpha; }

bool Picture::is_wide() const { return wide_levels_of(*impl_) != nullptr; }

std::span<const std::byte> Picture::wide_bytes() const {
  const image::WideLevels* wide = wide_levels_of(*impl_);
  return wide ? wide->values.bytes() : std::span<std::byte>();
}

int Picture::least_white_level() const {
  const image::WideLevels* wide = wide_levels_of(*impl_);
  const double brightest = wide ? std::min<double>(brightest_level(*wide), kFullWhiteLevel) : 0;
  const bool are_floats = wide && wide->are_floats();
  int level = are_floats ? 1 : 255;
  while (level < brightest) level = are_floats ? 2 * level + 1 : 4 * level + 3;
  return level;
}

Picture Picture::with_white_level(int white_level) const {
  const image::WideLevels* wide = wide_levels_of(*impl_);
  if (!wide) return *this;
  if (white_level == kLevelsAsInPillow) {
    white_level = wide->is_plain_grey || wide->are_floats() ? 255 : kFullWhiteLevel;
  } else if (white_level < kFullWhiteLevel || wide->are_floats()) {
    expect_in_range(*this, *wide, white_level);
  }
  Impl narrow = *impl_;
  Pixels& pixels = std::get<Pixels>(narrow.content);
  if (white_level < kFullWhiteLevel) pixels = image::split_alpha(narrowed(*wide, white_level)).content;
  pixels.wide.reset();
  return Picture(std::move(narrow));
}

size_t Picture::memory_bytes() const {
  size_t bytes = sizeof(Impl);
  if (const auto* tiles = std::get_if<Tiles>(&impl_->content)) {
    bytes += tiles->record.size() + tiles->planes.size() * sizeof(image::TilePlane);
  } else if (const auto* blocks = std::get_if<Blocks>(&impl_->content)) {
    for (const auto& plane : blocks->planes) {
      bytes += plane.rows.size() * ceil_div(plane.width, 8) * sizeof(image::Block);
    }
  } else {
    bytes +=
        static_cast<size_t>(width()) * height() * (channels() + has_transparency()) + wide_bytes().size();
  }
  return bytes;
}

Array Picture::pixels() const {
  return is_tiled() ? resized(*this, width(), height()) : std::get<Pixels>(impl_->content).colour;
}

Array Picture::stored() const {
  if (const auto* tiles = std::get_if<Tiles>(&impl_->content)) return tiles->record;
  if (const auto* blocks = std::get_if<Blocks>(&impl_->content)) {
    const StoredHeader header = header_of(*impl_, StoredHeader::tiles);
    return pack_tiles(std::as_bytes(std::span(&header, 1)), *blocks);
  }
  const auto& [colour, alpha, wide] = std::get<Pixels>(impl_->content);
  const StoredHeader header =
      header_of(*impl_, alpha ? StoredHeader::pixels_and_alpha : StoredHeader::pixels);
  Array bytes(DType::u8, {int64_t{sizeof header} + colour.size() + (alpha ? alpha->size() : 0)});
  auto end = std::ranges::copy(std::as_bytes(std::span(&header, 1)), bytes.bytes().begin()).out;
  end = std::ranges::copy(colour.bytes(), end).out;
  if (alpha) std::ranges::copy(alpha->bytes(), end);
  return bytes;
}

Picture Picture::from_stored(const Array& bytes) {
  const std::span<uint8_t> data = bytes.values<uint8_t>();
  StoredHeader header{};
  if (data.size() < sizeof header) image::refuse_damaged_tiles();
  std::memcpy(&header, data.data(), sizeof header);
  if (header.kind < StoredHeader::tiles || header.kind > StoredHeader::pixels_and_alpha ||
      (header.channels != 1 && header.channels != 3) || header.orientation < 1 || header.orientation > 8) {
    image::refuse_damaged_tiles();
  }
  image::check_size(header.width, header.height);
  Impl impl{static_cast<int>(header.width), static_cast<int>(header.height), header.channels,
            header.orientation};

  if (header.kind == StoredHeader::tiles) {
    impl.content = image::open_tiles(bytes, sizeof header, impl.width, impl.height, impl.channels);
    return Picture(std::move(impl));
  }
  const bool has_alpha = header.kind == StoredHeader::pixels_and_alpha;
  const size_t area = size_t{header.width} * header.height;
  if (data.size() != sizeof header + area * (impl.channels + has_alpha)) image::refuse_damaged_tiles();
  const auto owner = std::make_shared<const Array>(bytes);
  uint8_t* const colour = data.data() + sizeof header;
  Pixels& pixels = impl.content.emplace<Pixels>();
  pixels.colour = Array(DType::u8, {impl.height, impl.width, impl.channels}, colour, owner);
  if (has_alpha)
    pixels.alpha = Array(DType::u8, {impl.height, impl.width, 1}, colour + area * impl.channels, owner);
  return Picture(std::move(impl));
}

bool may_be_wide(std::span<const std::byte> head) {
  // A PNG's first chunk is always its header, and this is the last of its bytes that is needed.
  const File file = file_of(head);
  return image::is_tiff(file) ||
         (has_text_at(file, 0, "\x89PNG") && has_text_at(file, kPictureHeadBytes - 1, "\x10"));
}

std::string encode_losslessly(const Picture& picture) {
  expect_no_floats(picture);
  const image::WideLevels* wide = wide_levels_of(picture.impl());
  return wide ? image::encode_levels(*wide, picture.orientation())
              : encode_png(with_alpha(picture), picture.orientation());
}

std::string encode_shrunk(const Picture& picture, int max_side, int quality) {
  expect_no_floats(picture);
  if (max_side < 1) refuse("`max_side` must be at least 1, not {}", max_side);
  const double scale =
      std::min(1.0, static_cast<double>(max_side) / std::max(picture.width(), picture.height()));
  const int width = std::max(1L, std::lround(picture.width() * scale));
  const int height = std::max(1L, std::lround(picture.height() * scale));
  // A wide picture is shrunk in 8 bits of its own range, and goes back there, so that it keeps its
  // brightness.
  const int white_level = picture.least_white_level();
  Array pixels = resized(picture.with_white_level(white_level), width, height);
  if (picture.has_transparency()) {
    const Picture alpha = Picture::from_pixels(*std::get<Pixels>(picture.impl().content).alpha);
    pixels = join_alpha(pixels, resized(alpha, width, height));
  }
  if (picture.is_wide()) return image::encode_wide_png(pixels, white_level, picture.orientation());
  return picture.has_transparency() ? encode_png(pixels, picture.orientation())
                                    : encode_jpeg(pixels, quality, picture.orientation());
}

}  // namespace sculler
