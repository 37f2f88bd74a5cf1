#pragma once

#include "sculler/runtime/devices.h"

namespace sculler {

struct JitOptions {
  /// An input whose name begins with one of these gives its memory to the output of the same name, and cannot
  /// be used after the call.
  std::vector<std::string> donate{};

  /// A call that needs more compiles than this throws, and names the input that changed.
  int max_compiles = 8;
};

/// A function that is traced and compiled once for each set of input names and shapes. Copies share it.
class Program {
 public:
  /// Starts the function, and returns at once.
  Buffers operator()(const Buffers& inputs) const;

  /// The StableHLO that would run for these inputs.
  std::string stablehlo(const Buffers& inputs) const;

  /// How many times it has been compiled, or read from the compile cache.
  int compiles() const;

 private:
  friend Program jit(Devices devices, TensorFn function, JitOptions options);
  friend void compile_for(const Program& program, const Buffers& inputs);
  friend struct Estimate memory_of(const Program& program);
  Program() = default;

  struct Impl;
  std::shared_ptr<Impl> impl_;
};

Program jit(Devices devices, TensorFn function, JitOptions options = {});

}  // namespace sculler
