#include "image/libjpeg.h"
#include "image/samples.h"

namespace sculler::testing {
namespace {

TEST(Huffman, GivesLibjpegsCoefficientsForPhotos) {
  REQUIRE_REAL_DATA();
  for (const char* folder : {"imagenet-500", "pets/images", "formats/exif"}) {
    std::map<Scan, int> counts;
    for (const std::string& path : some_files(folder)) ++counts[compare_with_libjpeg(contents(path))];
    EXPECT_EQ(counts[Scan::different], 0) << folder;
    EXPECT_GT(counts[Scan::same], 9 * counts[Scan::left_to_libjpeg]) << folder;
  }
}

TEST(Huffman, TakesOnlyFilesOfOneSequentialScan) {
  REQUIRE_REAL_DATA();
  for (const std::string& path : some_files("formats/jpeg"))
    EXPECT_NE(compare_with_libjpeg(contents(path)), Scan::different) << path;
  const auto verdict = [](const std::string& name) {
    return compare_with_libjpeg(contents(real_data("formats/jpeg/" + name + ".jpg")));
  };
  for (const char* name :
       {"baseline/1x1x8_grayscale", "baseline/32x32x8_restarts",
        "baseline/32x32x8_ycbcr_2x2_2x1_1x2_interleaved", "extended_huffman/9x9x8_grayscale"})
    EXPECT_EQ(verdict(name), Scan::same) << name;
  for (const char* name : {"baseline/32x32x8_ycbcr", "progressive_huffman/32x32x8_grayscale",
                           "extended_arithmetic/32x32x8_grayscale"})
    EXPECT_EQ(verdict(name), Scan::left_to_libjpeg) << name;
}

TEST(Huffman, ReadsTheLongestCodesAndValues) {
  for (const int channels : {1, 3}) {
    for (const int quality : {1, 75, 100})
      EXPECT_EQ(compare_with_libjpeg(encode_jpeg(noise(37, 53, channels), quality)), Scan::same) << quality;
  }
}

TEST(Huffman, AcceptsNoDamageThatLibjpegReadsOtherwise) {
  REQUIRE_REAL_DATA();
  Random random(1);
  for (const std::string& file : {encode_jpeg(noise(19, 21, 3), 90),
                                  contents(real_data("formats/jpeg/baseline/32x32x8_restarts.jpg"))}) {
    std::map<Scan, int> counts;
    for (int trial = 0; trial < 5000; ++trial) {
      std::string damaged = file;
      const size_t place = random.below(std::ssize(file));
      damaged.replace(place, random.below(3), random.below(3), trial % 4 ? random.below(256) : 0xFF);
      ++counts[compare_with_libjpeg(damaged)];
    }
    EXPECT_EQ(counts[Scan::different], 0);
    EXPECT_GT(counts[Scan::same], 500);
    EXPECT_GT(counts[Scan::left_to_libjpeg], 500);
  }
}

}  // namespace
}  // namespace sculler::testing
