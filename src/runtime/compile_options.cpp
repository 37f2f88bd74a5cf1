#include "runtime/compile_options.h"

#include <protozero/pbf_writer.hpp>

#include "base/system.h"
#include "runtime/plugins.h"

namespace sculler::pjrt {
namespace {

using protozero::pbf_writer;

// Field numbers of xla/pjrt/proto/compile_options.proto and xla/xla_data.proto.
enum CompileField { kTupledArguments = 2, kBuildOptions = 3, kFeedbackProfile = 5, kOverrides = 7 };
enum BuildField {
  kOrdinal = 1,
  kReplicas = 4,
  kPartitions = 5,
  kUseSpmd = 6,
  kAssignment = 9,
  kUseShardy = 19,
  kProcessCount = 23,
  kMemoryFitting = 25
};
enum AssignmentField { kReplicaCount = 1, kComputationCount = 2, kComputation = 3, kDeviceIds = 1 };
enum OverrideField { kKey = 1, kValue = 2, kString = 1, kBool = 2, kInteger = 3 };

// ExecutionOptions::EFFORT_O2, and the profile's version that means none is to be looked for.
constexpr int kEffortO2 = 29;
constexpr int kNoProfile = -1;

// More than this many must reach a TPU as one tuple.
constexpr size_t kMostTpuArguments = 2000;

// XLA's flags, one by one: DebugOptions would replace every default, and an unknown name fails the compile.
Options flag_overrides(const std::string& platform, const Plugin& plugin) {
  if (platform == "cpu") {
    // The first would let ReLU hide a NaN.
    return {{"xla_cpu_enable_fast_min_max", false},
            // These take time by the square of the number of buffers, and gain nothing here.
            {"xla_llvm_enable_alias_scope_metadata", false},
            {"xla_llvm_enable_noalias_metadata", false},
            // More modules than cores only add to the compile.
            {"xla_cpu_parallel_codegen_split_count", std::min<int64_t>(usable_cores(), 32)},
            // Virtual devices take turns on the cores, and a late
            // one aborts the process after 40 seconds.
            {"xla_cpu_collective_call_warn_stuck_seconds", int64_t{3600}},
            {"xla_cpu_collective_call_terminate_timeout_seconds", int64_t{86400}}};
  }
  if (platform == "cuda") {
    // Otherwise a system toolkit of any version wins over the wheels' ptxas.
    return {{"xla_gpu_cuda_data_dir", cuda_toolkit_folder(plugin.path())},
            // Tuning Triton's products against cuBLAS would be most of a compile.
            {"xla_gpu_enable_triton_gemm", false},
            {"xla_gpu_enable_latency_hiding_scheduler", true}};
  }
  return {};
}

void write_override(pbf_writer entry, const std::string& name, const Option& option) {
  entry.add_string(kKey, name);
  pbf_writer value(entry, kValue);
  if (const auto* text = std::get_if<std::string>(&option)) value.add_string(kString, *text);
  if (const auto* flag = std::get_if<bool>(&option)) value.add_bool(kBool, *flag);
  if (const auto* number = std::get_if<int64_t>(&option)) value.add_int64(kInteger, *number);
}

void write_build_options(pbf_writer build, const std::string& platform, const std::vector<int>& device_ids) {
  build.add_int64(kOrdinal, -1);
  build.add_int64(kReplicas, 1);
  build.add_int64(kPartitions, device_ids.size());
  build.add_bool(kUseSpmd, device_ids.size() > 1);
  build.add_bool(kUseShardy, device_ids.size() > 1);
  // As JAX sends them: a field that is left out reads as 0, and not as XLA's default. The client puts in the
  // true number of processes.
  if (platform != "cpu") {
    build.add_int64(kProcessCount, 1);
    build.add_enum(kMemoryFitting, kEffortO2);
  }

  // The default assignment is not in the order of the ids.
  pbf_writer assignment(build, kAssignment);
  assignment.add_int32(kReplicaCount, 1);
  assignment.add_int32(kComputationCount, device_ids.size());
  for (const int id : device_ids)
    pbf_writer(assignment, kComputation).add_packed_int64(kDeviceIds, &id, &id + 1);
}

}  // namespace

std::string compile_options(const std::string& platform, const Plugin& plugin,
                            const std::vector<int>& device_ids, size_t arguments, bool is_portable,
                            const std::string& tuning_folder) {
  std::string bytes;
  pbf_writer options(bytes);
  options.add_bool(kTupledArguments, platform == "tpu" && arguments > kMostTpuArguments);
  write_build_options(pbf_writer(options, kBuildOptions), platform, device_ids);
  if (platform != "cpu") options.add_int64(kFeedbackProfile, kNoProfile);
  Options flags = flag_overrides(platform, plugin);
  // Where the heavy work is in our own kernels, XLA's older emitters compile the rest sooner.
  if (platform == "cpu" && !is_portable) flags.set("xla_cpu_use_fusion_emitters", false);
  if (platform == "cuda" && !tuning_folder.empty())
    flags.set("xla_gpu_per_fusion_autotune_cache_dir", tuning_folder);
  for (const auto& [name, option] : flags) {
    write_override(pbf_writer(options, kOverrides), name, option);
  }
  return bytes;
}

int device_id(const Plugin& plugin, PJRT_DeviceDescription* description) {
  return plugin.call(plugin->PJRT_DeviceDescription_Id, {.device_description = description}).id;
}

}  // namespace sculler::pjrt
