#pragma once

#include "runtime/pjrt.h"

namespace sculler::pjrt {

/// A serialised CompileOptionsProto for a program of `arguments` inputs, with one partition on each device. A
/// GPU keeps what it learns by timing kernels in `tuning_folder`, if there is one.
std::string compile_options(const std::string& platform, const Plugin& plugin,
                            const std::vector<int>& device_ids, size_t arguments, bool is_portable,
                            const std::string& tuning_folder = "");

/// The id of a device, which need not be its place among the others.
int device_id(const Plugin& plugin, PJRT_DeviceDescription* description);

}  // namespace sculler::pjrt
