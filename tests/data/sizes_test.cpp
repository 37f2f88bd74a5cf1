#include "data/sizes.h"

#include <map>
#include <set>

#include "data/fixtures.h"

namespace sculler::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

Dataset gradients(int64_t count) {
  const auto read = [](int64_t /*index*/) {
    const Array pixels(DType::u8, {8, 8, 3});
    for (int i = 0; uint8_t& level : pixels.values<uint8_t>()) level = i++ / 3 % 8 * 30;
    return Sample{.pixels = pixels};
  };
  return {.size = count, .read = read};
}

LoaderOptions whole_pictures() {
  return {.layout = {.device_batch = 4},
          .input = {.height = 8, .width = 8},
          .augmentation = Augmentation{.scale = {1, 1}, .ratio = {1, 1}, .color_jitter = 0},
          .training = true};
}

// The values are those of timm 1.0.29.dev0's ScheduledBatchSampler.
TEST(Sizes, HaveTimmsChances) {
  const SizeSchedule sizes{.train_img_sizes = {4, 6, 8, 10},
                           .train_batch_sizes = {32, 16, 12, 8},
                           .train_size_probs = {1, 0, 2, 3},
                           .train_size_schedule = "progressive",
                           .epochs = 5};
  EXPECT_THAT(size_chances(sizes, 1),
              Pointwise(DoubleNear(1e-6), std::vector<double>{0.5864815, 0, 0.37211, 0.04140851}));
  EXPECT_NEAR(mean_batch_size(sizes), 17.4122143, 1e-6);
}

TEST(Sizes, GrowWithTheirOwnBatchesAndRepeatNoPictureEarly) {
  LoaderOptions options = whole_pictures();
  options.sizes = {.train_img_sizes = {4, 8},
                   .train_batch_sizes = {6, 2},
                   .train_size_schedule = "progressive",
                   .train_size_schedule_spread = 0,
                   .train_size_random_mix = 0,
                   .epochs = 3};
  Loader loader(gradients(40), options);
  const std::vector<std::map<Dims, int>> expected{
      {{{6, 4, 4, 3}, 10}}, {{{6, 4, 4, 3}, 5}, {{2, 8, 8, 3}, 5}}, {{{2, 8, 8, 3}, 10}}};
  for (int epoch = 0; epoch < 3; ++epoch) {
    std::map<Dims, int> shapes;
    std::set<int64_t> seen;
    int shown = 0;
    for (const HostBatch& batch : read_epoch(loader, epoch)) {
      ++shapes[batch.arrays["image"].dims()];
      seen.insert(batch.indices.begin(), batch.indices.end());
      shown += batch.positions;
    }
    EXPECT_EQ(shapes, expected[epoch]);
    EXPECT_EQ(std::ssize(seen), std::min(shown, 40));
  }
}

TEST(Flips, AlternateForEachPicture) {
  LoaderOptions options = whole_pictures();
  options.augmentation->alternate_flips = true;
  Loader loader(gradients(40), options);
  std::array<std::set<int64_t>, 3> mirrored;
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (const HostBatch& batch : read_epoch(loader, epoch)) {
      for (int row = 0; row < 4; ++row) {
        if (batch.arrays["image"].rows(row, 1).values<uint8_t>()[0] > 100)
          mirrored[epoch].insert(batch.indices[row]);
      }
    }
  }
  EXPECT_EQ(mirrored[0], mirrored[2]);
  EXPECT_NEAR(mirrored[0].size(), 20, 10);
  for (int index = 0; index < 40; ++index)
    EXPECT_NE(mirrored[0].contains(index), mirrored[1].contains(index));
}

}  // namespace
}  // namespace sculler::testing
