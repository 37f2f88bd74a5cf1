#include "graph/overlap.h"

#include "graph/region.h"
#include "sculler/graph/gradient.h"
#include "support/tensors.h"

namespace sculler::testing {
namespace {

// Each weight is of 1 MiB, which fills a bucket.
TEST(Overlap, SumsGradientsDuringTheBackwardPassToTheSameValues) {
  const Devices devices = cpu_devices(2);
  Arrays weights;
  graph::Summed summed;
  for (const int layer : {0, 1, 2, 3}) {
    weights.set(std::to_string(layer), random_array({512, 512}, layer, -0.1, 0.1));
    summed.set(std::to_string(layer), std::nullopt);
  }
  const auto step = [&](bool overlaps) {
    return jit(devices, [=](const Tensors& in) {
      const auto gradients = [&] {
        Tensor x = full({2, 512}, 0.1) * cast(replica_id() + 1, DType::f32);
        for (const auto& [name, weight] : in) x = tanh(matmul(x, weight));
        return grad(sum(x), in);
      };
      return per_device(
          [&](const Tensors& /*none*/) {
            return overlaps ? graph::with_overlapped_collectives(gradients, summed)
                            : graph::sum_over_devices(gradients());
          },
          {});
    });
  };
  const Buffers inputs = devices.replicate(weights);
  const Arrays expected = to_host(step(false)(inputs));
  for (const auto& [name, gradient] : to_host(step(true)(inputs)))
    EXPECT_LT(relative_error(gradient, expected[name]), 1e-6) << name;
  const std::string text = step(true).stablehlo(inputs);
  EXPECT_LT(text.find("optimization_barrier", text.find("all_reduce")), text.rfind("dot_general"));
}

}  // namespace
}  // namespace sculler::testing
