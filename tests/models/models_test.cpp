#include <sstream>

#include "sculler/graph/gradient.h"
#include "sculler/models/registry.h"
#include "support/tensors.h"

namespace sculler::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

Dict<Variable> variables_at(const Model& model, int side) {
  return declare([&](Scope s) { model(s, full({2, side, side, 3}, 0)); });
}

// The portable StableHLO of a training pass and its gradients.
std::string training_text(const Model& model, DType compute) {
  const Dict<Variable> variables = variables_at(model, 64);
  const TensorFn gradients = [&](const Tensors& /*none*/) {
    Tensors weights;
    Tensors params;
    for (const auto& [name, variable] : variables) {
      weights.set(name, full(variable.shape.dims, 1, variable.shape.dtype));
      if (variable.trained) params.set(name, weights[name]);
    }
    const Scope s(weights, {.training = true, .compute = compute, .key = Key(full({2}, 0, DType::u32))});
    return grad(sum(cast(model(s, full({2, 64, 64, 3}, 1)), DType::f32)), params);
  };
  return jit(cpu_devices(1, /*portable=*/true), gradients).stablehlo({});
}

class Family : public ::testing::TestWithParam<std::string> {};

TEST_P(Family, MultipliesInBfloat16AndNormalisesInF32WithNoWiderType) {
  std::istringstream text(training_text(create_model(GetParam()), DType::bf16));
  int products = 0;
  for (std::string line; std::getline(text, line);) {
    const auto has = [&](Name part) { return line.find(part) != std::string::npos; };
    if (!has(" = \"")) continue;
    const std::string type = line.substr(line.rfind("->") + 1);
    ASSERT_THAT(type, Not(::testing::AnyOf(HasSubstr("i64>"), HasSubstr("f64>")))) << line;
    if (has(".convolution\"") || has(".dot_general\"")) {
      ASSERT_THAT(type, HasSubstr("bf16>")) << line;
      ++products;
    }
    if (has(".rsqrt\"") || has(".exponential\"") || has(".reduce\"")) {
      ASSERT_THAT(type, HasSubstr("f32>")) << line;
    }
  }
  EXPECT_GT(products, 50);
}

INSTANTIATE_TEST_SUITE_P(Every, Family,
                         ::testing::Values("seresnext26t_32x4d", "deit3_small_patch16_224", "convnextv2_atto",
                                           "tf_efficientnetv2_b0", "mobilenetv3_small_050", "regnety_002",
                                           "mixer_s32_224", "resmlp_12_224", "swin_tiny_patch4_window7_224",
                                           "xcit_nano_12_p16_224", "vit_pe_core_tiny_patch16_384",
                                           "mobilenetv4_hybrid_medium_075"),
                         [](const auto& test) { return test.param; });

TEST(Models, AnUnknownNameGetsTheNearestOrTheCommandThatListsThem) {
  EXPECT_THAT(error_of([] { create_model("efficentnet_b0.ra_in1k"); }),
              HasSubstr("did you mean efficientnet_b0?"));
  EXPECT_THAT(error_of([] { create_model("alexnet"); }), HasSubstr("sculler models"));
}

TEST(Models, ABadOptionIsNamedAsTheLibraryCallsIt) {
  EXPECT_THAT(error_of([] { create_model("resnet18", {.num_classes = 0}); }),
              HasSubstr("`num_classes` is 0"));
  EXPECT_THAT(error_of([] { create_model("resnet18", {.global_pool = "token"}); }),
              HasSubstr("`global_pool` is token"));
  EXPECT_THAT(error_of([] { create_model("resnet18", {.head = "mine"}); }), HasSubstr("`head` is mine"));
}

TEST(Models, APictureThatAModelCannotTakeIsRefusedWithTheReason) {
  EXPECT_THAT(error_of([] { variables_at(create_model("swin_tiny_patch4_window7_224"), 100); }),
              HasSubstr("multiples of 32"));
  EXPECT_THAT(error_of([] { variables_at(create_model("vit_tiny_patch16_224"), 8); }),
              ContainsRegex("patch_embed.proj.*use a larger input"));
}

}  // namespace
}  // namespace sculler::testing
