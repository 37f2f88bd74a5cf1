#pragma once

#include "runtime/client.h"
#include "runtime/estimate.h"

namespace sculler {

/// A name for a module on devices of this kind, with this plugin and these libraries.
std::string program_key(const Devices::Impl& devices, const std::string& module, const std::string& options);

Estimate memory_of(const pjrt::Plugin& plugin, PJRT_Executable* executable);

/// A module that has been compiled for some devices, or read from the compile cache.
class Executable {
 public:
  Executable(std::shared_ptr<Devices::Impl> owner, lower::Module module);

  /// Starts it on every device. The inputs must have the signature that it was lowered for.
  Buffers run(const Buffers& inputs);

  Estimate memory() const;

 private:
  void load_or_compile(const std::string& options, const std::string& key);
  void adopt(PJRT_LoadedExecutable* loaded);
  void check_inputs(const Buffers& inputs) const;
  void await_last_launch() const;
  Buffers take_outputs(const Buffers& inputs, std::vector<std::vector<PJRT_Buffer*>>& results);

  std::shared_ptr<Devices::Impl> owner_;
  lower::Module module_;
  pjrt::Owned<PJRT_LoadedExecutable> loaded_;
  std::vector<size_t> places_;  ///< Of the devices, in the order in which the plugin takes their arguments.
  uint32_t launch_id_ = 0;

  /// The handles that were donated to the last launches, which hold no memory. The CPU plugin would wait for
  /// a launch before it freed them.
  std::array<std::vector<pjrt::Owned<PJRT_Buffer>>, 3> spent_;
  size_t launches_ = 0;
};

}  // namespace sculler
