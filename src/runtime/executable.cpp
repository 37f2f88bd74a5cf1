#include "runtime/executable.h"

#include <filesystem>
#include <fstream>

#include "base/errors.h"
#include "base/profile.h"
#include "base/system.h"
#include "cpu/workspace.h"
#include "runtime/compile_cache.h"
#include "runtime/compile_options.h"

namespace sculler {
namespace {

// Code for the CPU uses whatever instructions the compiling machine had, and a home folder may be shared.
std::string processor_features() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("flags") || line.starts_with("Features")) return line;
  }
  return "";
}

pjrt::Owned<PJRT_Executable> executable_of(const pjrt::Plugin& plugin, PJRT_LoadedExecutable* loaded) {
  return plugin.own<&PJRT_Executable_Destroy_Args::executable>(
      plugin.call(plugin->PJRT_LoadedExecutable_GetExecutable, {.loaded_executable = loaded}).executable,
      plugin->PJRT_Executable_Destroy);
}

void store(const CompileCache& cache, const std::string& key, const pjrt::Plugin& plugin,
           PJRT_LoadedExecutable* loaded) {
  const auto executable = executable_of(plugin, loaded);
  pjrt::Padded args(PJRT_Executable_Serialize_Args{.executable = executable.get()});
  // A plugin that cannot serialise compiles each time.
  if (!plugin.consume(plugin->PJRT_Executable_Serialize(&args.value)).empty()) return;
  cache.store(key, std::as_bytes(std::span(args.value.serialized_bytes, args.value.serialized_bytes_size)));
  args.value.serialized_executable_deleter(args.value.serialized_executable);
}

}  // namespace

std::string program_key(const Devices::Impl& devices, const std::string& module, const std::string& options) {
  std::error_code searched_for;  // The loader may have found the plugin by its name alone.
  const std::string& plugin = devices.plugin.path();
  const std::string build =
      fmt::format("{} {}", std::filesystem::file_size(plugin, searched_for),
                  std::filesystem::last_write_time(plugin, searched_for).time_since_epoch().count());
  // The CPU compiler also divides loops by the number of cores.
  const std::string host = devices.options.platform == "cpu"
                               ? fmt::format("{} {}", usable_cores(), processor_features())
                               : devices.libraries;
  return CompileCache::key({module, options, build, devices.version, devices.kind, devices.topology, host,
                            environment("XLA_FLAGS"), environment("LIBTPU_INIT_ARGS")});
}

Estimate memory_of(const pjrt::Plugin& plugin, PJRT_Executable* executable) {
  const auto memory = plugin.call(plugin->PJRT_Executable_GetCompiledMemoryStats, {.executable = executable});
  return {.memory_bytes = memory.generated_code_size_in_bytes + memory.argument_size_in_bytes +
                          memory.output_size_in_bytes - memory.alias_size_in_bytes +
                          memory.temp_size_in_bytes,
          .temporary_bytes = memory.temp_size_in_bytes};
}

Executable::Executable(std::shared_ptr<Devices::Impl> owner, lower::Module module)
    : owner_(std::move(owner)), module_(std::move(module)) {
  const pjrt::Plugin& plugin = owner_->plugin;
  // Hosts share out their tuning, so what only some of them remember would put them out of step.
  const bool keeps_tuning = owner_->options.compile_cache && owner_->hosts.size() == 1;
  // XLA's own key for what it has tuned leaves out cuBLAS and the driver.
  const std::string tuning_folder =
      fmt::format("{}/tuning/{}", cache_folder(), CompileCache::key({owner_->libraries}).substr(0, 8));
  const std::string options =
      pjrt::compile_options(owner_->options.platform, plugin, owner_->ids, module_.donated.size(),
                            owner_->options.portable, keeps_tuning ? tuning_folder : "");
  const std::string digest = CompileCache::key({module_.text});
  owner_->hosts.expect_same("the program that they run", digest);
  launch_id_ = std::stoul(digest.substr(0, 8), nullptr, 16);
  load_or_compile(options, program_key(*owner_, module_.text, options));
  if (owner_->options.platform == "cpu") cpu::workspace::expect(memory().temporary_bytes);

  const auto order =
      plugin.call(plugin->PJRT_LoadedExecutable_AddressableDevices, {.executable = loaded_.get()});
  for (PJRT_Device* device : std::span(order.addressable_devices, order.num_addressable_devices)) {
    places_.push_back(std::ranges::find(owner_->devices, device) - owner_->devices.begin());
  }
  if (places_.size() != owner_->devices.size() || std::ranges::max(places_) >= places_.size()) {
    fail("the plugin compiled the program for other devices than those it was asked to");
  }
}

Estimate Executable::memory() const {
  return memory_of(owner_->plugin, executable_of(owner_->plugin, loaded_.get()).get());
}

void Executable::adopt(PJRT_LoadedExecutable* loaded) {
  const pjrt::Plugin& plugin = owner_->plugin;
  loaded_ = plugin.own<&PJRT_LoadedExecutable_Destroy_Args::executable>(
      loaded, plugin->PJRT_LoadedExecutable_Destroy);
}

void Executable::load_or_compile(const std::string& options, const std::string& key) {
  const pjrt::Plugin& plugin = owner_->plugin;
  const CompileCache cache(cache_folder() + "/programs");
  const std::optional<Array> cached = owner_->options.compile_cache ? cache.find(key) : std::nullopt;
  // GPUs share out their tuning, so a host that compiled alone would wait for the others for ever.
  if (!owner_->hosts.any("looking in the compile cache", !cached)) {
    pjrt::Padded args(PJRT_Executable_DeserializeAndLoad_Args{
        .client = owner_->client.get(),
        .serialized_executable = reinterpret_cast<const char*>(cached->bytes().data()),
        .serialized_executable_size = cached->bytes().size()});
    if (plugin.consume(plugin->PJRT_Executable_DeserializeAndLoad(&args.value)).empty())
      adopt(args.value.loaded_executable);
    if (!owner_->hosts.any("loading from the compile cache", !loaded_)) return;
  }

  const auto program = pjrt::mlir_program(module_.text);
  at_place("compiling", [&] {
    adopt(plugin
              .call(plugin->PJRT_Client_Compile, {.client = owner_->client.get(),
                                                  .program = &program.value,
                                                  .compile_options = options.data(),
                                                  .compile_options_size = options.size()})
              .executable);
  });
  if (owner_->options.compile_cache) store(cache, key, plugin, loaded_.get());
}

// Plugins answer some misuse by aborting the process.
void Executable::check_inputs(const Buffers& inputs) const {
  std::vector<const Buffer::Impl*> passed;
  for (const auto& [name, buffer] : inputs) {
    if (buffer.impl().owner != owner_) refuse("the input {} lies on other Devices than the program's", name);
    passed.push_back(&buffer.impl());
  }
  std::ranges::sort(passed);
  size_t index = 0;
  for (const auto& [name, buffer] : inputs) {
    if (module_.donated[index++] && std::ranges::equal_range(passed, &buffer.impl()).size() > 1) {
      refuse("the input {} is donated, and is also passed under another name; upload it twice", name);
    }
  }
}

// The collectives between CPU hosts know each other by their place in a program, so launches may not overlap.
void Executable::await_last_launch() const {
  const cluster::Hosts::Waiting waiting(owner_->hosts);
  for (auto& event : std::exchange(owner_->last_launch, {})) owner_->plugin.await(event.release());
}

// `results` has each device's part of each output.
Buffers Executable::take_outputs(const Buffers& inputs, std::vector<std::vector<PJRT_Buffer*>>& results) {
  std::vector<pjrt::Owned<PJRT_Buffer>>& spent = spent_.at(launches_++ % spent_.size());
  spent.clear();
  size_t index = 0;
  for (const auto& [name, buffer] : inputs) {
    const std::optional<int> output = module_.donated[index++];
    if (!output) continue;
    Buffer::Impl& donor = buffer.impl();
    donor.donated = !donor.is_updated_in_place;
    for (size_t place = 0; place < results.size(); ++place) {
      PJRT_Buffer* next = donor.donated ? nullptr : std::exchange(results[place][*output], nullptr);
      spent.push_back(std::exchange(donor.parts[place], donor.own(next)));
    }
  }

  Buffers outputs;
  index = 0;
  for (const auto& [name, port] : module_.outputs) {
    const size_t own = index++;
    if (results[0][own] == nullptr) continue;
    const auto output = std::make_shared<Buffer::Impl>(Buffer::Impl{owner_, port});
    for (const std::vector<PJRT_Buffer*>& parts : results) output->parts.push_back(output->own(parts[own]));
    outputs.set(name, Buffer(output));
  }
  return outputs;
}

Buffers Executable::run(const Buffers& inputs) {
  check_inputs(inputs);
  const size_t devices = places_.size();
  std::vector<std::vector<PJRT_Buffer*>> arguments(devices);
  for (std::vector<PJRT_Buffer*>& list : arguments) list.reserve(inputs.size());
  std::vector<std::vector<PJRT_Buffer*>> results(devices, std::vector<PJRT_Buffer*>(module_.outputs.size()));
  for (const auto& [name, buffer] : inputs) {
    for (size_t place = 0; place < devices; ++place)
      arguments[place].push_back(buffer.impl().parts[place].get());
  }
  std::vector<PJRT_Buffer* const*> argument_lists;
  std::vector<PJRT_Buffer**> result_lists;
  for (const size_t place : places_) {
    argument_lists.push_back(arguments[place].data());
    result_lists.push_back(results[place].data());
  }

  // Collectives meet by this id, so it must differ between launches that overlap. 0 means none.
  launch_id_ = launch_id_ % 0x7FFFFFFF + 1;
  pjrt::Padded options(PJRT_ExecuteOptions{.launch_id = static_cast<int>(launch_id_)});
  await_last_launch();
  owner_->hosts.tick();
  const cluster::Hosts::Waiting waiting(owner_->hosts);
  std::vector<PJRT_Event*> ends(owner_->hidden_processes() > 1 ? devices : 0);
  std::optional<profile::Span> span("  of that, in the plugin's execute");
  owner_->plugin.call(owner_->plugin->PJRT_LoadedExecutable_Execute,
                      {.executable = loaded_.get(),
                       .options = &options.value,
                       .argument_lists = argument_lists.data(),
                       .num_devices = devices,
                       .num_args = inputs.size(),
                       .output_lists = result_lists.data(),
                       .device_complete_events = ends.empty() ? nullptr : ends.data()});
  span.reset();
  for (PJRT_Event* end : ends) {
    owner_->last_launch.push_back(
        owner_->plugin.own<&PJRT_Event_Destroy_Args::event>(end, owner_->plugin->PJRT_Event_Destroy));
  }
  return take_outputs(inputs, results);
}

}  // namespace sculler
