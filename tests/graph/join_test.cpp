#include "graph/join.h"

#include "support/tensors.h"

namespace sculler::testing {
namespace {

std::vector<float> joined(const std::function<graph::Values(const graph::Values&)>& change) {
  return computed([&] {
    const Shape two{DType::f32, {2}};
    return graph::join(change(graph::cut_apart(floats({1, 2, 3, 4, 5}), {two, {DType::f32, {}}, two})));
  });
}

TEST(Join, KeepsEachPartsOwnOperationsAndPlace) {
  using graph::Values;
  using ::testing::ElementsAre;
  EXPECT_THAT(joined([](const Values& x) { return Values{x[0] * 2, x[1] * 2, x[2] * 2}; }),
              ElementsAre(2, 4, 6, 8, 10));
  EXPECT_THAT(joined([](const Values& x) { return Values{x[0] * 2, x[1] * 3, x[2] * 2}; }),
              ElementsAre(2, 4, 9, 8, 10));
  EXPECT_THAT(joined([](const Values& x) { return Values{x[0] * 2, x[1] + 2, x[2] * 2}; }),
              ElementsAre(2, 4, 5, 8, 10));
  EXPECT_THAT(joined([](const Values& x) { return Values{x[0] * sum(x[0]), x[2] * sum(x[2])}; }),
              ElementsAre(3, 6, 36, 45));
  EXPECT_THAT(joined([](const Values& x) { return Values{x[2], x[1]}; }), ElementsAre(4, 5, 3));
  EXPECT_THAT(joined([](const Values& x) { return Values{x[1], x[2]}; }), ElementsAre(3, 4, 5));
}

}  // namespace
}  // namespace sculler::testing
