#include "models/patches.h"

#include <set>

#include "support/tensors.h"

namespace sculler::testing {
namespace {

// The values are those of timm's resample_abs_pos_embed.
TEST(Positions, FollowThePicturesSize) {
  const auto resample = [](const Tensors& /*none*/) {
    const Tensor stored = reshape(sin(arange(13, DType::f32)), {1, 13, 1});
    const Scope s({{"pos_embed", stored}}, {.own_size = std::array<int64_t, 2>{6, 8}});
    return Tensors{{"positions", learnt_positions(s, full({1, 10, 4, 3}, 0), 2, 1, 1, {})}};
  };
  const Array expected = Array::of<float>({0, 0.951805, -0.2773363, 0.3497402, 0.2017793, -0.5260633,
                                           0.7573205, -0.3501709, -0.2011593, -0.1327803, -0.9017312},
                                          {1, 11, 1});
  EXPECT_LT(relative_error(evaluate(resample, {})["positions"], expected), 1e-5);
}

TEST(Patches, AreDroppedInAFixedNumberAndAlike) {
  constexpr int kPictures = 400;
  const auto draw = [](const Tensors& /*none*/) {
    const Scope s({}, {.training = true, .key = Key(full({2}, 1, DType::u32))});
    return Tensors{{"kept", kept_tokens(s, full({kPictures, 12, 1}, 0), 2, 0.65)}};
  };
  const Array kept = evaluate(draw, {})["kept"];
  ASSERT_EQ(kept.dims(), (Dims{kPictures, 5}));
  std::array<int, 12> counts{};
  for (int row = 0; row < kPictures; ++row) {
    const std::span places = kept.rows(row, 1).values<int32_t>();
    EXPECT_EQ(std::pair(places[0], places[1]), std::pair(0, 1));
    EXPECT_EQ(std::set(places.begin(), places.end()).size(), 5);
    for (const int32_t place : places) ++counts.at(place);
  }
  for (int place = 2; place < 12; ++place) EXPECT_NEAR(counts[place], 0.3 * kPictures, 35);
}

}  // namespace
}  // namespace sculler::testing
