#include "image/picture.h"

#include <cmath>
#include <numbers>

#include "image/samples.h"

namespace sculler::testing {
namespace {

using ::testing::HasSubstr;

std::string reason(std::string_view file, Picture::Reads reads = Picture::Reads::many) {
  return error_of([&] { decode(file, reads); });
}

bool same(const Array& a, const Array& b) {
  return a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes());
}

TEST(Picture, SaysWhatAFileIsWhenItIsNoPicture) {
  EXPECT_EQ(reason(""), "the file is empty");
  EXPECT_THAT(reason("<!DOCTYPE html>"), HasSubstr("HTML"));
  EXPECT_THAT(reason("....JXL "), HasSubstr("JPEG XL is unsupported"));
  EXPECT_THAT(reason("MATLAB 5.0"), HasSubstr("not a JPEG, PNG"));
}

TEST(Picture, RefusesEveryFormatWhenItIsCutShort) {
  REQUIRE_REAL_DATA();
  for (const char* path : {"formats/exif/Landscape_1.jpg", "formats/jpeg/ycck.jpg",
                           "formats/png/basi6a16.png", "formats/jpeg/progressive_huffman/32x32x8_ycbcr.jpg",
                           "formats/bmp/V5_24_Bit.bmp", "formats/webp/lossless_vec_1_1.webp",
                           "formats/webp/vp80-00-comprehensive-001.webp", "pets/images/Abyssinian_34.jpg"}) {
    const std::string file = contents(real_data(path));
    EXPECT_GT(decode(file).width(), 0);
    for (const size_t kept : {file.size() / 2, file.size() - 12}) {
      for (const auto reads : {Picture::Reads::once, Picture::Reads::many}) {
        EXPECT_THAT(reason(file.substr(0, kept), reads), HasSubstr("truncated")) << path << " at " << kept;
      }
    }
  }
}

TEST(Picture, RefusesAJpegThatLostItsMiddleButNotOneWithSpareBytes) {
  const std::string file = encode_jpeg(noise(64, 64, 3));
  EXPECT_THAT(reason(std::string(file).erase(file.size() / 2, 500)), HasSubstr("the JPEG is damaged"));
  const std::string padded = std::string(file).insert(file.size() - 2, 30, '\1') + "trailer";
  EXPECT_TRUE(same(decode(padded).pixels(), decode(file).pixels()));
}

TEST(Picture, RefusesAHugePictureFromItsHeader) {
  std::string file = encode_jpeg(noise(8, 8, 1));
  file.replace(file.find("\xff\xc0") + 5, 4, "\xf0\x01\xf0\x01");
  EXPECT_THAT(reason(file), HasSubstr("61441x61441, past the limit of 178956970 pixels"));
}

TEST(Picture, RefusesArraysThatAreNotPixels) {
  EXPECT_THAT(error_of([] { Picture::from_pixels(Array(DType::f32, {2, 2, 3})); }), HasSubstr("f32[2,2,3]"));
  EXPECT_THAT(error_of([] { Picture::from_pixels(Array(DType::u8, {2, 2})); }), HasSubstr("u8[2,2]"));
  EXPECT_THAT(error_of([] { Picture::from_pixels(Array(DType::u8, {0, 2, 1})); }), HasSubstr("2x0"));
}

TEST(Picture, PngKeepsEveryPixel) {
  for (const int channels : {1, 3}) {
    const Array pixels = noise(5, 7, channels);
    EXPECT_TRUE(same(decode(encode_png(pixels)).pixels(), pixels));
  }
}

TEST(StoredPicture, KeepsTransparencyAndOrientationWithoutACopy) {
  const Picture original = decode(encode_png(noise(9, 6, 4), /*orientation=*/6));
  const Array bytes = original.stored();
  const Picture restored = Picture::from_stored(bytes);
  EXPECT_EQ(restored.pixels().bytes().data(), bytes.bytes().data() + 12);
  EXPECT_EQ(restored.orientation(), 6);
  const Pipeline pipeline{{.height = 6, .width = 9, .exif = true, .background = {255, 0, 0}}, std::nullopt};
  EXPECT_EQ(pipeline.apply(restored, 0), pipeline.apply(original, 0));

  const Array tiles = decode(encode_jpeg(noise(9, 6, 3), 90, /*orientation=*/8)).stored();
  EXPECT_EQ(Picture::from_stored(tiles).stored().bytes().data(), tiles.bytes().data());
  EXPECT_EQ(Picture::from_stored(tiles).orientation(), 8);
}

TEST(StoredPicture, HasTheBytesThatTheManualSpecifies) {
  const Array pixels(DType::u8, {8, 8, 1});
  std::ranges::fill(pixels.values<uint8_t>(), 127);  // Its only coefficient is 8 * (127 - 128).
  std::vector<uint8_t> expected{1, 1, 1, 0, 8, 0, 0, 0, 8, 0, 0, 0, 1, 1};
  for (int i = 0; i < 64; ++i) expected.insert(expected.end(), {1, 0});
  expected.insert(expected.end(), {146, 0, 0, 0, /*count*/ 1, /*widths*/ 0x04, /*values*/ 0x08, 0, 0, 0});
  expected.resize(expected.size() + 64);
  const Array stored = decode(encode_jpeg(pixels, 100)).stored();
  EXPECT_THAT(std::vector(stored.values<uint8_t>().begin(), stored.values<uint8_t>().end()), expected);
}

// Tiles that end early take shorter transforms, which the blocks of a file never do.
TEST(StoredPicture, GivesItsFilesPixelsWhicheverCoefficientIsItsLast) {
  const auto wave = [](int frequency, int place) {
    return std::cos((2 * place + 1) * frequency * std::numbers::pi / 16);
  };
  for (int index = 0; index < 64; ++index) {
    const Array pixels(DType::u8, {40, 40, 1});
    for (int i = 0; i < pixels.size(); ++i)
      pixels.values<uint8_t>()[i] =
          std::lround(128 + 100 * wave(index / 8, i / 40 % 8) * wave(index % 8, i % 8));
    const std::string file = encode_jpeg(pixels, 50);
    const Picture stored = decode(file);
    ASSERT_TRUE(stored.is_tiled());
    EXPECT_TRUE(same(stored.pixels(), decode(file, Picture::Reads::once).pixels())) << index;
  }
}

TEST(StoredPicture, RefusesToBeReadWhenCutShort) {
  for (const std::string& file : {encode_jpeg(noise(40, 40, 3)), encode_png(noise(9, 9, 3))}) {
    const Array bytes = decode(file).stored();
    for (int64_t kept = 0; kept < bytes.size(); kept += 7) {
      EXPECT_THAT(error_of([&] { Picture::from_stored(bytes.rows(0, kept)).pixels(); }),
                  HasSubstr("damaged"));
    }
  }
}

TEST(Picture, ShrinksToAFileThatKeepsShapeOrientationAndTransparency) {
  const Picture photo = decode(encode_shrunk(decode(encode_jpeg(noise(300, 400, 3), 90, 6)), 100));
  EXPECT_EQ(std::tuple(photo.width(), photo.height(), photo.orientation(), photo.is_tiled()),
            std::tuple(100, 75, 6, true));
  const Picture logo = decode(encode_shrunk(decode(encode_png(noise(200, 1, 2))), 50));
  EXPECT_EQ(std::tuple(logo.width(), logo.height(), logo.has_transparency()), std::tuple(1, 50, true));
  EXPECT_EQ(decode(encode_shrunk(photo, 1000)).width(), 100);
}

}  // namespace
}  // namespace sculler::testing
