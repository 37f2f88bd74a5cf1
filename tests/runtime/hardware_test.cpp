#include "runtime/hardware.h"

#include <protozero/pbf_reader.hpp>

#include "io/file.h"
#include "runtime/compile_cache.h"
#include "runtime/compile_options.h"
#include "runtime/plugins.h"
#include "runtime/target.h"
#include "runtime/tracer.h"
#include "sculler/graph/control.h"
#include "support/setting.h"
#include "support/tensors.h"

namespace sculler::testing {
namespace {

void add_pci_device(const TempFolder& root, Name slot, Name vendor, Name device, Name kind) {
  const std::string folder = root / "sys/bus/pci/devices/" + std::string(slot);
  write_text(folder + "/vendor", vendor);
  write_text(folder + "/device", device);
  write_text(folder + "/class", kind);
}

TEST(Accelerators, AreToldFromTheirMakersOtherDevices) {
  const TempFolder root;
  const Setting visible("CUDA_VISIBLE_DEVICES", "0");
  add_pci_device(root, "network", "0x1ae0\n", "0x0042\n", "0x020000\n");
  add_pci_device(root, "audio", "0x10de\n", "0x10f8\n", "0x040300\n");
  EXPECT_EQ(find_accelerators(root.path()).best_platform(), "cpu");

  add_pci_device(root, "gpu", "0x10de\n", "0x2330\n", "0x030200\n");
  EXPECT_EQ(find_accelerators(root.path()).best_platform(), "cuda");
  const Setting hidden("CUDA_VISIBLE_DEVICES", "");
  EXPECT_EQ(find_accelerators(root.path()).best_platform(), "cpu");

  add_pci_device(root, "v5e", "0x1ae0\n", "0x0063\n", "0xff0000\n");
  EXPECT_EQ(find_accelerators(root.path()).best_platform(), "tpu");
}

TEST(Devices, SayWhyAPluginFailed) {
  EXPECT_THAT(
      error_of([] { Devices({.platform = "cuda", .plugin = "/absent/plugin.so"}); }),
      ::testing::AllOf(::testing::HasSubstr("/absent/plugin.so"), ::testing::HasSubstr("`platform` cpu")));
  EXPECT_THAT(error_of([] { Devices({.platform = "cpu", .plugin = "libm.so.6"}); }),
              ::testing::HasSubstr("not a PJRT plugin"));
}

TEST(Targets, HaveTheTopologiesOfGooglesProducts) {
  const auto described = [](const std::string& name) {
    const Target target = find_target(name);
    return target.topology + " " + std::to_string(target.devices);
  };
  EXPECT_EQ(described("v3-8"), "v3:2x2 8");
  EXPECT_EQ(described("v4-8"), "v4:2x2x1 4");
  EXPECT_EQ(described("v4-32"), "v4:2x2x4 16");
  EXPECT_EQ(described("v5litepod-8"), "v5e:2x4 8");
  EXPECT_EQ(described("v6e-256"), "v6e:16x16 256");
  for (const char* wrong : {"v3", "v3-", "v3-7", "v3-2", "v3-8x", "v9-8", "v5e-512", "v4--8"}) {
    EXPECT_THAT(error_of([&] { find_target(wrong); }), ::testing::HasSubstr("`target` is")) << wrong;
  }
}

TEST(CompileCache, ForgetsWhatWasUsedLongestAgo) {
  const TempFolder folder;
  const CompileCache cache(folder.path(), 250);
  const std::vector<std::byte> program(100);
  for (const char* key : {"first", "second"}) {
    cache.store(key, program);
    std::filesystem::last_write_time(folder / key,
                                     std::filesystem::last_write_time(folder / key) - std::chrono::hours(1));
  }
  EXPECT_TRUE(cache.find("first"));
  cache.store("third", program);
  EXPECT_TRUE(cache.find("first") && cache.find("third"));
  EXPECT_FALSE(cache.find("second"));
}

TEST(Forecasts, FollowFromTheCompilersEstimate) {
  constexpr int64_t kGibibyte = 1 << 30;
  const Estimate estimate{.memory_bytes = 5 * kGibibyte, .temporary_bytes = 4 * kGibibyte, .cycles = 1.318e8};
  const Forecast v3 = forecast(find_target("v3-8"), estimate, 128);
  EXPECT_EQ(v3.largest_batch, 480);
  EXPECT_NEAR(8 * v3.images_per_second.value(), 7300, 10);
  EXPECT_FALSE(forecast(find_target("v6e-4"), estimate, 128).images_per_second);
  EXPECT_FALSE(
      forecast(find_target("v3-8"), {.fits = false, .memory_bytes = 20 * kGibibyte}, 128).largest_batch);
}

TEST(Forecasts, LeaveAGpuTheMemoryThatItsClientDoesNotTake) {
  const Target h100 = find_target("h100");
  EXPECT_NEAR(h100.memory_bytes, 0.9 * 84'978'434'048, 1e4);
  const Estimate estimate{.memory_bytes = 1'000'000'000, .temporary_bytes = 1'000'000'000};
  EXPECT_EQ(forecast(h100, estimate, 8).largest_batch, 608);
}

TEST(CompileOptions, HaveXlasDefaultsForAnAccelerator) {
  const pjrt::Plugin& plugin = pjrt::Plugin::load(default_plugin("cpu"));
  const auto defaults_for = [&](const std::string& platform) {
    const auto field = [](protozero::pbf_reader message, int number) {
      return message.next(number) ? message.get_int64() : 0;
    };
    const std::string bytes = pjrt::compile_options(platform, plugin, {0}, 1, /*is_portable=*/true);
    protozero::pbf_reader options(bytes);
    options.next(3);
    const protozero::pbf_reader build = options.get_message();
    return Dims{field(protozero::pbf_reader(bytes), 5), field(build, 23), field(build, 25)};
  };
  EXPECT_EQ(defaults_for("cuda"), (Dims{-1, 1, 29}));
  EXPECT_EQ(defaults_for("tpu"), (Dims{-1, 1, 29}));
}

TEST(Traffic, CountsEachTurnOfALoop) {
  constexpr int64_t kBytes = 4 << 20;
  const auto counted = [](const TensorFn& function) {
    const lower::Signature inputs{{"x", {{DType::f32, {kBytes / 4}}}}, {"turns", {{DType::i32, {}}}}};
    return *compile_for(find_target("h100"), 1, lower::lower(function, inputs, {.donate = {"x"}})).traffic;
  };
  const auto turn = [](const Tensors& in, Tensor /*i*/) { return Tensors{{"x", sin(in["x"])}}; };
  const Traffic once = counted([&](const Tensors& in) { return turn(in, {}); });
  EXPECT_EQ(once.kernels, 1);
  EXPECT_EQ(once.bytes, 2 * kBytes);

  // The counter adds a few bytes to each turn.
  const Traffic fixed = counted([&](const Tensors& in) { return loop(50, {{"x", in["x"]}}, turn); });
  EXPECT_NEAR(fixed.bytes, 50 * once.bytes, 2000);
  EXPECT_GE(fixed.kernels, 50);
  EXPECT_FALSE(fixed.is_partial);

  const auto open = [&](const Tensors& in) { return loop(in["turns"], {{"x", in["x"]}}, turn); };
  EXPECT_NEAR(counted(open).bytes, once.bytes, 2000);
  EXPECT_TRUE(counted(open).is_partial);
}

TEST(Traces, OfTheCudaPluginAreWholeMessagesWithPlanes) {
  prepare_environment("cuda", /*compile_only=*/true);
  const std::string trace = pjrt::start_trace(pjrt::Plugin::load(default_plugin("cuda")))();
  int planes = 0;
  for (protozero::pbf_reader space(trace); space.next(); space.skip()) planes += space.tag() == 1 ? 1 : 0;
  EXPECT_GT(planes, 0);
}

}  // namespace
}  // namespace sculler::testing
