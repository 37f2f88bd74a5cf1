#include "runtime/client.h"

#include <deque>
#include <set>
#include <thread>

#include "base/errors.h"
#include "base/system.h"
#include "cluster/reduce.h"
#include "cpu/cpu.h"
#include "cpu/workspace.h"
#include "runtime/compile_options.h"
#include "runtime/cuda_libraries.h"
#include "runtime/gpu_sharing.h"
#include "runtime/hardware.h"
#include "runtime/nvrtc.h"

namespace sculler {
namespace {

void register_cpu_kernels(const pjrt::Plugin& plugin) {
  for (const auto& [target, handler] : cpu::handlers()) plugin.register_handler(target, handler);
}

void lend_workspace(const pjrt::Plugin& plugin) {
  plugin.redirect("free", reinterpret_cast<void*>(cpu::workspace::release));
  plugin.redirect("posix_memalign", reinterpret_cast<void*>(cpu::workspace::allocate));
}

template <auto kPrepare>
void once_for(const pjrt::Plugin& plugin) {
  static std::set<const pjrt::Plugin*> done;
  if (done.insert(&plugin).second) kPrepare(plugin);
}

// The variable is JAX's.
float memory_fraction() {
  const std::string given = environment("XLA_CLIENT_MEM_FRACTION");
  if (given.empty()) return kGpuMemoryFraction;
  char* end = nullptr;
  const float fraction = std::strtof(given.c_str(), &end);
  if (*end != '\0' || !(fraction > 0 && fraction <= 1))
    refuse("XLA_CLIENT_MEM_FRACTION is {}; it takes a share of the GPU's memory, such as 0.5", given);
  return fraction;
}

pjrt::Options client_options(const DeviceOptions& options, const cluster::Hosts& hosts, const Dims& gpus) {
  if (options.platform == "cpu") return {{"cpu_device_count", int64_t{options.replicas}}};
  if (options.platform == "tpu") return {{"max_inflight_computations", int64_t{32}}};
  // Each visible GPU has its memory taken at once, so a process leaves alone those that it does not use.
  pjrt::Options settings{{"visible_devices", gpus}, {"memory_fraction", memory_fraction()}};
  if (hosts.size() > 1)
    settings.merge({{"node_id", int64_t{hosts.rank()}}, {"num_nodes", int64_t{hosts.size()}}});
  return settings;
}

// The CUDA plugin's way to the other hosts. A client's keys are apart from those of the clients before it.
struct KeyValues {
  cluster::Hosts& hosts;
  std::string prefix;

  template <class Args, class Work>
  static PJRT_Error* serve(Args* args, Work work) {
    const auto error = [&](PJRT_Error_Code code, const std::string& text) {
      return (*args->callback_error)(code, text.data(), text.size());
    };
    try {
      const auto& self = *static_cast<KeyValues*>(args->user_arg);
      const std::string key(args->key, args->key_size);
      const PJRT_Error_Code code = work(self.hosts, self.prefix + key);
      return code == PJRT_Error_Code_OK ? nullptr : error(code, "no host has put " + key);
    } catch (const std::exception& failure) {
      return error(PJRT_Error_Code_UNAVAILABLE, failure.what());
    }
  }

  template <class Args>
  static PJRT_Error* get_within(Args* args, double seconds, PJRT_Error_Code when_absent) {
    return serve(args, [&](cluster::Hosts& all, const std::string& key) {
      const std::optional<std::string> value = all.get(key, seconds);
      if (!value) return when_absent;
      args->value = new char[value->size()];
      args->value_size = value->copy(args->value, value->size());
      args->value_deleter_callback = [](char* copy) { delete[] copy; };
      return PJRT_Error_Code_OK;
    });
  }

  static PJRT_Error* get(PJRT_KeyValueGetCallback_Args* args) {
    // An endless wait overflows the count.
    const double seconds = args->timeout_in_ms < 0 ? 1e6 : args->timeout_in_ms / 1e3;
    return get_within(args, seconds, PJRT_Error_Code_DEADLINE_EXCEEDED);
  }

  static PJRT_Error* try_get(PJRT_KeyValueTryGetCallback_Args* args) {
    return get_within(args, 0, PJRT_Error_Code_NOT_FOUND);
  }

  static PJRT_Error* put(PJRT_KeyValuePutCallback_Args* args) {
    return serve(args, [&](cluster::Hosts& all, const std::string& key) {
      all.put(key, {args->value, args->value_size});
      return PJRT_Error_Code_OK;
    });
  }
};

PJRT_Client* create_client(const pjrt::Plugin& plugin, const DeviceOptions& options, cluster::Hosts& hosts,
                           const Dims& gpus) {
  const pjrt::Options settings = client_options(options, hosts, gpus);
  const std::vector<PJRT_NamedValue> values = pjrt::named_values(settings);
  PJRT_Client_Create_Args args{.create_options = values.data(), .num_options = values.size()};
  if (options.platform == "cuda" && hosts.size() > 1) {
    static auto& stores =
        *new std::deque<KeyValues>;  // The plugin's threads may call until the process ends.
    args.kv_get_user_arg = args.kv_try_get_user_arg = args.kv_put_user_arg =
        &stores.emplace_back(KeyValues{hosts, fmt::format("pjrt{}/", stores.size())});
    args.kv_get_callback = KeyValues::get;
    args.kv_try_get_callback = KeyValues::try_get;
    args.kv_put_callback = KeyValues::put;
  }
  // The hosts of a pod wait for each other in here.
  const cluster::Hosts::Waiting waiting(hosts);
  return plugin.call(plugin->PJRT_Client_Create, args).client;
}

void describe(Devices::Impl& impl) {
  const pjrt::Plugin& plugin = impl.plugin;
  const auto kind = plugin.call(plugin->PJRT_DeviceDescription_Kind,
                                {.device_description = description_of(plugin, impl.devices[0])});
  impl.kind.assign(kind.device_kind, kind.device_kind_size);
  for (PJRT_Device* device : impl.devices) {
    const auto text = plugin.call(plugin->PJRT_DeviceDescription_ToString,
                                  {.device_description = description_of(plugin, device)});
    impl.topology.append(text.to_string, text.to_string_size);
  }
  const auto version = plugin.call(plugin->PJRT_Client_PlatformVersion, {.client = impl.client.get()});
  impl.version.assign(version.platform_version, version.platform_version_size);
}

// The devices of all hosts, with each host's together. The plugin's order of hosts need not be the
// launcher's.
std::vector<PJRT_Device*> every_device(const Devices::Impl& impl) {
  const pjrt::Plugin& plugin = impl.plugin;
  const auto found = plugin.call(plugin->PJRT_Client_Devices, {.client = impl.client.get()});
  std::vector<PJRT_Device*> all(found.devices, found.devices + found.num_devices);
  std::ranges::sort(all, {}, [&](PJRT_Device* device) {
    PJRT_DeviceDescription* description = description_of(plugin, device);
    return std::pair(
        plugin.call(plugin->PJRT_DeviceDescription_ProcessIndex, {.device_description = description})
            .process_index,
        pjrt::device_id(plugin, description));
  });
  return all;
}

void assign_places(Devices::Impl& impl) {
  const int found = static_cast<int>(impl.devices.size());
  const int hosts_in_plugin = impl.hosts.size() / impl.hidden_processes();
  int& count = impl.options.replicas;
  if (count > found) refuse("`replicas` is {}, but this machine has {} ({})", count, found, impl.kind);
  if (count == 0) count = found;
  if (hosts_in_plugin > 1 && count < found)
    refuse("`replicas` is {}, but each host of a pod uses all its {}; leave it out", count, found);
  impl.hosts.expect_same("their devices", fmt::format("{} x {}\n{}", count, impl.kind, impl.version));

  std::vector<PJRT_Device*> all = every_device(impl);
  if (std::ssize(all) != found * hosts_in_plugin) {
    refuse(
        "the plugin sees {} devices, {} of them here, and {} process{} found; start one process on every "
        "host of the pod",
        all.size(), found, impl.hosts.size(), impl.hosts.size() == 1 ? " was" : "es were");
  }
  if (hosts_in_plugin == 1) all.resize(count);
  const std::vector<PJRT_Device*> local = std::exchange(impl.devices, {});
  const int first_place = impl.hidden_processes() > 1 ? impl.hosts.rank() * count : 0;
  for (PJRT_Device* device : all) {
    if (std::ranges::count(local, device) > 0) {
      impl.devices.push_back(device);
      impl.places.push_back(first_place + static_cast<int>(impl.ids.size()));
    }
    impl.ids.push_back(pjrt::device_id(impl.plugin, description_of(impl.plugin, device)));
  }
}

}  // namespace

PJRT_DeviceDescription* description_of(const pjrt::Plugin& plugin, PJRT_Device* device) {
  return plugin.call(plugin->PJRT_Device_GetDescription, {.device = device}).device_description;
}

std::shared_ptr<Devices::Impl> connect(const DeviceOptions& options, cluster::Hosts& hosts,
                                       const GpuChoice& gpus) {
  const bool is_cpu = options.platform == "cpu";
  prepare_environment(options.platform, /*compile_only=*/false);
  // Processes on one machine share its cores, unless the launcher has given each its own.
  if (is_cpu)
    cpu::prepare(options.replicas * (usable_cores() == static_cast<int>(std::thread::hardware_concurrency())
                                         ? hosts.place().local_size
                                         : 1));
  const std::string libraries =
      options.platform == "cuda" ? open_cuda_libraries(gpus.driver, options.plugin,
                                                       /*needs_nccl=*/gpus.ordinals.size() * hosts.size() > 1)
                                 : "";
  const pjrt::Plugin& plugin = pjrt::Plugin::load(options.plugin);
  if (is_cpu) once_for<lend_workspace>(plugin);
  if (is_cpu && (!options.portable || hosts.size() > 1)) once_for<register_cpu_kernels>(plugin);

  PJRT_Client* client = create_client(plugin, options, hosts, gpus.ordinals);
  auto impl = std::make_shared<Devices::Impl>(Devices::Impl{
      options, plugin, plugin.own<&PJRT_Client_Destroy_Args::client>(client, plugin->PJRT_Client_Destroy),
      hosts});
  const auto local = plugin.call(plugin->PJRT_Client_AddressableDevices, {.client = client});
  if (local.num_addressable_devices == 0) fail("it found no devices");
  // The plugin goes on without a GPU that fails.
  if (local.num_addressable_devices < gpus.ordinals.size()) {
    fail("only {} of {} GPUs started; its log says why, and CUDA_VISIBLE_DEVICES can hide the rest",
         local.num_addressable_devices, gpus.ordinals.size());
  }
  impl->libraries = libraries;
  if (options.platform == "cuda" && !options.portable) {
    const Gpu& gpu = gpus.driver.gpus[gpus.ordinals[0]];
    impl->overrides =
        cuda::overrides({gpu.capability, gpu.multiprocessors,
                         std::bind_front(compile_to_ptx, options.plugin, options.compile_cache)});
  }
  impl->devices.assign(local.addressable_devices, local.addressable_devices + local.num_addressable_devices);
  describe(*impl);
  return impl;
}

void place_devices(Devices::Impl& impl) {
  assign_places(impl);
  if (impl.hidden_processes() > 1) cluster::connect_for_reducing(impl.hosts);
}

}  // namespace sculler
