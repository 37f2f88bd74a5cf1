#pragma once

#include <set>

#include "lower/lower.h"
#include "sculler/nn/scope.h"

/// What NVIDIA's GPUs run faster than XLA's own code for the portable form.
namespace sculler::cuda {

/// Layers whose inputs are weights too, so that every gradient can be compared.
using Specimens = std::function<Tensors(Scope)>;

/// Noise of these dimensions, as such an input.
Tensor noise_input(Scope s, Name name, const Dims& dims);

struct Override {
  lower::Lowerings lowerings;
  Specimens specimens;  ///< They take each of its paths.
};

/// For a compute capability such as 90. The first that takes a node has it.
Dict<Override> overrides(int capability);

/// The lowerings of all those. With `used`, it notes there which of them take a node.
lower::Lowerings joined(const Dict<Override>& overrides, std::set<std::string>* used = nullptr);

}  // namespace sculler::cuda
