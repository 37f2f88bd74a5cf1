#include "runtime/target.h"

#include <bit>
#include <charconv>

#include <filesystem>
#include "base/errors.h"
#include "cuda/cuda.h"
#include "runtime/compile_options.h"
#include "runtime/executable.h"
#include "runtime/gpu_sharing.h"
#include "runtime/hardware.h"
#include "runtime/nvrtc.h"
#include "runtime/plugins.h"

namespace sculler {
namespace {

constexpr int64_t kGiB = int64_t{1} << 30;

struct Generation {
  Name product;
  Name topology;
  int counted_per_chip;  // The number in a product's name counts cores.
  int devices_per_chip;
  int axes;
  int most_chips;
  int64_t gibibytes_per_device;
  int megahertz;  // Published, or for v5 the peak rate over the size of its matrix units.
};

constexpr std::array<Generation, 8> kGenerations{{{"v2", "v2", 2, 2, 2, 256, 8, 700},
                                                  {"v3", "v3", 2, 2, 2, 1024, 16, 940},
                                                  {"v4", "v4", 2, 1, 3, 4096, 32, 1050},
                                                  {"v5e", "v5e", 1, 1, 2, 256, 16, 1500},
                                                  {"v5litepod", "v5e", 1, 1, 2, 256, 16, 1500},
                                                  {"v5p", "v5p", 2, 1, 3, 4096, 95, 1750},
                                                  {"v6e", "v6e", 1, 1, 2, 256, 32, 0},
                                                  {"tpu7x", "tpu7x", 2, 2, 3, 4096, 96, 0}}};

// The H100 SXM with 80 GB, as a GpuTargetConfigProto.
constexpr int64_t kH100Memory = 84'978'434'048;
constexpr Name kH100 = R"(
  platform_name: "CUDA"
  device_description_str: "NVIDIA H100 80GB HBM3"
  dnn_version_info { major: 9 minor: 12 }
  runtime_version { major: 13 }
  gpu_device_info {
    cuda_compute_capability { major: 9 }
    core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
    device_memory_size: 84978434048  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
    threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
    registers_per_block_limit: 65536  registers_per_core_limit: 65536
    shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
    block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  })";

// The most even grid of a power of two of chips, longest axis last. One host's four lie flat.
std::string grid_of(int chips, int axes) {
  if (axes == 3 && chips == 4) return "2x2x1";
  std::vector<int> sides(axes, 1);
  for (int doubling = 0; (1 << doubling) < chips; ++doubling) sides[axes - 1 - doubling % axes] *= 2;
  std::string grid = std::to_string(sides[0]);
  for (int axis = 1; axis < axes; ++axis) grid += fmt::format("x{}", sides[axis]);
  return grid;
}

pjrt::Options topology_options(const Target& target) {
  if (target.platform == "cuda")
    return {{"target_config", std::string(kH100)}, {"topology", target.topology}};
  return {{"chip_config_name", target.chip_config},
          {"num_slices", int64_t{target.slices}},
          {"chips_per_host_bounds", target.chips == 1 ? Dims{1, 1, 1} : Dims{2, 2, 1}}};
}

std::string optimized_program(const pjrt::Plugin& plugin, PJRT_Executable* executable) {
  // The first call gives the size, and the second the bytes.
  pjrt::Padded program(PJRT_Program{});
  plugin.call(plugin->PJRT_Executable_OptimizedProgram,
              {.executable = executable, .program = &program.value});
  std::string bytes(program.value.code_size, '\0');
  program.value.code = bytes.data();
  plugin.call(plugin->PJRT_Executable_OptimizedProgram,
              {.executable = executable, .program = &program.value});
  return bytes;
}

double estimated_cycles(const std::string& bytes) {
  constexpr Name kKey = R"("estimated_cycles":")";
  double cycles = 0;
  for (size_t at = bytes.find(kKey); at != std::string::npos; at = bytes.find(kKey, at + 1)) {
    cycles += std::strtod(&bytes[at + kKey.size()], nullptr);
  }
  return cycles;
}

// The TPU compiler refuses a program that does not fit, and says in one of three ways how much it had needed
// so far.
std::optional<int64_t> memory_in_refusal(const std::string& message) {
  for (const Name before :
       {"required for HLO temporaries (", "memory space hbm. Used ", "Allocation (size="}) {
    const size_t at = message.find(before);
    if (at == std::string::npos) continue;
    char* unit = nullptr;
    const double amount = std::strtod(&message[at + before.size()], &unit);
    const size_t power = Name("KMGT").find(*unit);
    return static_cast<int64_t>(power == Name::npos ? amount : amount * (int64_t{1024} << 10 * power));
  }
  return std::nullopt;
}

}  // namespace

Target find_target(const std::string& name, int slices) {
  if (slices < 1 || slices > 256 || (name == "h100" && slices > 1))
    refuse("`num_slices` is {}; a TPU takes 1 to 256", slices);
  if (name == "h100")
    return {name, "cuda", "1x1x8", "", 8, 8, static_cast<int64_t>(kH100Memory * double{kGpuMemoryFraction})};

  const size_t dash = name.find('-');
  const auto generation = std::ranges::find(kGenerations, name.substr(0, dash), &Generation::product);
  int count = 0;
  const char* end = name.data() + name.size();
  if (dash == std::string::npos || generation == kGenerations.end() ||
      std::from_chars(&name[dash + 1], end, count).ptr != end) {
    refuse(
        "`target` is {}; it takes h100, or a TPU such as v2-8, v3-8, v4-32, v5e-16, v5p-8, v6e-4 or tpu7x-8",
        name);
  }
  const int chips = count / generation->counted_per_chip;
  const bool is_single_chip = count == 1 && chips == 1;
  if (!std::has_single_bit(static_cast<unsigned>(count)) || (chips < 4 && !is_single_chip) ||
      chips > generation->most_chips) {
    refuse("`target` is {}; the size of a {} is a power of two from {} to {}", name, generation->product,
           4 * generation->counted_per_chip, generation->most_chips * generation->counted_per_chip);
  }
  return {.name = name,
          .platform = "tpu",
          .topology = fmt::format("{}:{}", generation->topology, grid_of(chips, generation->axes)),
          .chip_config = generation->devices_per_chip < generation->counted_per_chip ? "megacore" : "default",
          .chips = chips,
          .devices = slices * chips * generation->devices_per_chip,
          .memory_bytes = generation->gibibytes_per_device * kGiB,
          .slices = slices,
          .hertz = generation->megahertz * 1e6};
}

lower::Lowerings overrides_for(const Target& target) {
  if (target.platform != "cuda") return {};
  return cuda::joined(
      cuda::overrides({.capability = 90,
                       .multiprocessors = 132,
                       .compile = std::bind_front(compile_to_ptx, default_plugin("cuda"), true)}));
}

Forecast forecast(const Target& target, const Estimate& estimate, int device_batch) {
  Forecast result;
  if (estimate.fits && estimate.temporary_bytes > 0) {
    const double room = target.memory_bytes - (estimate.memory_bytes - estimate.temporary_bytes);
    const auto batch = static_cast<int64_t>(std::max(0.0, room) / estimate.temporary_bytes * device_batch);
    result.largest_batch = batch < 8 ? batch : batch / 8 * 8;
  }
  if (estimate.cycles.value_or(0) > 0 && target.hertz > 0)
    result.images_per_second = device_batch * target.hertz / *estimate.cycles;
  return result;
}

Estimate compile_for(const Target& target, int devices, const lower::Module& module) {
  if (!std::filesystem::exists(default_plugin(target.platform))) {
    fail("the compiler for {} is not here; `sculler devices --install {}` fetches it", target.name,
         target.platform);
  }
  prepare_environment(target.platform, /*compile_only=*/true);
  const pjrt::Plugin& plugin = pjrt::Plugin::load(default_plugin(target.platform));

  const pjrt::Options settings = topology_options(target);
  const std::vector<PJRT_NamedValue> values = pjrt::named_values(settings);
  const auto created =
      plugin.call(plugin->PJRT_TopologyDescription_Create, {.topology_name = target.topology.data(),
                                                            .topology_name_size = target.topology.size(),
                                                            .create_options = values.data(),
                                                            .num_options = values.size()});
  const auto topology = plugin.own<&PJRT_TopologyDescription_Destroy_Args::topology>(
      created.topology, plugin->PJRT_TopologyDescription_Destroy);
  const auto all =
      plugin.call(plugin->PJRT_TopologyDescription_GetDeviceDescriptions, {.topology = topology.get()});
  if (std::cmp_not_equal(all.num_descriptions, target.devices)) {
    fail("the plugin gives {} {} devices, where {} were expected", target.name, all.num_descriptions,
         target.devices);
  }
  std::vector<int> ids;
  for (auto* description : std::span(all.descriptions, devices))
    ids.push_back(pjrt::device_id(plugin, description));

  const auto program = pjrt::mlir_program(module.text);
  const std::string options =
      pjrt::compile_options(target.platform, plugin, ids, module.donated.size(), /*is_portable=*/true);
  pjrt::Padded compile(PJRT_Compile_Args{.topology = topology.get(),
                                         .program = &program.value,
                                         .compile_options = options.data(),
                                         .compile_options_size = options.size()});
  if (PJRT_Error* error = plugin->PJRT_Compile(&compile.value)) {
    const std::string message = plugin.consume(error);
    if (const auto needed = memory_in_refusal(message)) return {.fits = false, .memory_bytes = *needed};
    fail("compiling for {}: {}", target.name, message);
  }
  const auto executable = plugin.own<&PJRT_Executable_Destroy_Args::executable>(
      compile.value.executable, plugin->PJRT_Executable_Destroy);

  Estimate estimate = memory_of(plugin, executable.get());
  estimate.fits = estimate.memory_bytes <= target.memory_bytes;
  if (target.platform == "tpu")
    estimate.cycles = estimated_cycles(optimized_program(plugin, executable.get()));
  if (target.platform == "cuda") estimate.traffic = traffic_of(optimized_program(plugin, executable.get()));
  return estimate;
}

}  // namespace sculler
