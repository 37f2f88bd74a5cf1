#pragma once

#include "lower/lower.h"

/// Kernels for the heavy operations, which XLA's own CPU code runs several times slower.
namespace sculler::cpu {

/// The lowerings that call the kernels.
const lower::Lowerings& overrides();

/// Joins those calls with what follows them; see lower::Options.
lower::Lowerings fusions(const lower::Uses& uses);

/// The lowerings of collectives for one program that runs on `devices` devices in each of several processes.
lower::Lowerings collective_overrides(int devices);

/// The XLA_FFI_Handler of each call target, to register with the plugin.
Dict<void*> handlers();

/// Prepares the process to run steps on `devices` virtual devices, which share its cores.
void prepare(int devices);

/// Whether the processor has instructions for bfloat16.
bool has_bfloat16();

}  // namespace sculler::cpu
