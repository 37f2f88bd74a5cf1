#include <avif/avif.h>

#include <bit>

#include "base/errors.h"
#include "image/codecs/codecs.h"

namespace sculler::image {
namespace {

void check_avif(avifResult result) {
  if (result == AVIF_RESULT_TRUNCATED_DATA) refuse("the AVIF is truncated");
  if (result != AVIF_RESULT_OK) refuse("the AVIF is damaged or unsupported ({})", avifResultToString(result));
}

/// The part that the file says to show.
Array clean_aperture(const Array& pixels, const avifImage& image) {
  avifCropRect box{};
  avifDiagnostics ignored{};
  if (!(image.transformFlags & AVIF_TRANSFORM_CLAP) ||
      !avifCropRectConvertCleanApertureBox(&box, &image.clap, image.width, image.height,
                                           AVIF_PIXEL_FORMAT_YUV444, &ignored)) {
    return pixels;
  }
  const int64_t channels = pixels.dims()[2];
  Array part(DType::u8, {box.height, box.width, channels});
  for (int64_t y = 0; y < box.height; ++y) {
    std::ranges::copy(
        pixels.bytes().subspan(((box.y + y) * image.width + box.x) * channels, box.width * channels),
        part.bytes().begin() + y * box.width * channels);
  }
  return part;
}

}  // namespace

bool is_avif(File file) {
  const avifROData data{file.data(), file.size()};
  return has_text_at(file, 4, "ftypavi") || avifPeekCompatibleFileType(&data);
}

Decoded<Pixels> decode_avif(File file) {
  const std::unique_ptr<avifDecoder, void (*)(avifDecoder*)> decoder(avifDecoderCreate(), avifDecoderDestroy);
  decoder->strictFlags = AVIF_STRICT_DISABLED;  // Early encoders left out boxes that nothing needs.
  decoder->ignoreExif = decoder->ignoreXMP = AVIF_TRUE;
  check_avif(avifDecoderSetIOMemory(decoder.get(), file.data(), file.size()));
  check_avif(avifDecoderParse(decoder.get()));
  check_size(decoder->image->width, decoder->image->height);
  check_avif(avifDecoderNextImage(decoder.get()));
  const avifImage& image = *decoder->image;
  check_size(image.width, image.height);

  Array pixels(DType::u8, {image.height, image.width, image.alphaPlane ? 4 : 3});
  avifRGBImage rgb{};
  avifRGBImageSetDefaults(&rgb, &image);
  rgb.depth = 8;
  rgb.format = image.alphaPlane ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  rgb.pixels = pixels.values<uint8_t>().data();
  rgb.rowBytes = image.width * pixels.dims()[2];
  check_avif(avifImageYUVToRGB(&image, &rgb));

  // As EXIF's orientations: quarter turns to the left, and then a mirror on either axis.
  constexpr int kTurns[] = {1, 8, 3, 6};
  pixels = clean_aperture(pixels, image);
  if (image.transformFlags & AVIF_TRANSFORM_IROT) pixels = upright(pixels, kTurns[image.irot.angle % 4]);
  // The mirror's one field has another name in each version.
  if (image.transformFlags & AVIF_TRANSFORM_IMIR)
    pixels = upright(pixels, std::bit_cast<uint8_t>(image.imir) ? 2 : 4);
  return split_alpha(pixels);
}

}  // namespace sculler::image
