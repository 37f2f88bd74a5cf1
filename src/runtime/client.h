#pragma once

#include "cluster/hosts.h"
#include "cuda/cuda.h"
#include "lower/lower.h"
#include "runtime/cuda_driver.h"
#include "runtime/pjrt.h"
#include "sculler/runtime/devices.h"

namespace sculler {

struct Devices::Impl {
  DeviceOptions options;  ///< With the platform, the plugin and the count resolved.
  const pjrt::Plugin& plugin;
  pjrt::Owned<PJRT_Client> client;

  cluster::Hosts& hosts;

  std::vector<PJRT_Device*> devices{};  ///< This process's.
  std::vector<int> places{};            ///< Theirs, among the devices of all hosts.

  /// Of the devices that XLA knows of. Each runs the partition of its index.
  std::vector<int> ids{};

  std::string kind{};
  std::string version{};
  std::string libraries{};  ///< On GPUs, the versions of the driver, cuBLAS and cuDNN.
  std::string topology{};   ///< Each local device as the plugin describes it, with its coordinates.

  Dict<cuda::Override> overrides{};  ///< A GPU's.
  std::set<cuda::Use> compared{};    ///< With their portable forms.
  std::set<std::string> dropped{};

  /// The ends of the last launch, where the next must wait for it.
  std::vector<pjrt::Owned<PJRT_Event>> last_launch{};

  /// How many processes run a program side by side without XLA's knowing. Only on the CPU is it more than
  /// one.
  int hidden_processes() const { return options.platform == "cpu" ? hosts.size() : 1; }

  int replicas() const { return static_cast<int>(ids.size()) * hidden_processes(); }
};

/// Empty on other platforms.
struct GpuChoice {
  CudaDriver driver{};
  Dims ordinals{};  ///< Of this process's GPUs.
};

/// Loads the plugin and makes its client. `options` name a platform and a plugin.
std::shared_ptr<Devices::Impl> connect(const DeviceOptions& options, cluster::Hosts& hosts,
                                       const GpuChoice& gpus);

/// Keeps the devices that were asked for, and finds their places among those of all hosts.
void place_devices(Devices::Impl& impl);

PJRT_DeviceDescription* description_of(const pjrt::Plugin& plugin, PJRT_Device* device);

struct Buffer::Impl {
  std::shared_ptr<Devices::Impl> owner;  ///< First, so that the client outlives the parts.
  lower::Port port;
  std::vector<pjrt::Owned<PJRT_Buffer>> parts{};  ///< One for each device.
  bool donated = false;
  bool is_updated_in_place = false;

  pjrt::Owned<PJRT_Buffer> own(PJRT_Buffer* part) const;
};

}  // namespace sculler
