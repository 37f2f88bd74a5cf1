#pragma once

#include <set>

#include "lower/lower.h"
#include "sculler/nn/layers.h"

/// What NVIDIA's GPUs run faster than XLA's own code for the portable form.
namespace sculler::cuda {

/// Layers whose inputs are weights too, so that every gradient can be compared.
using Specimens = std::function<Tensors(Scope)>;

/// Noise of these dimensions, as such an input.
Tensor noise_input(Scope s, Name name, const Dims& dims);

/// Convolutions to 16 channels, each of an `input` of its own.
Specimens convolving(const Dims& input, const Dict<Conv>& kinds);

struct Override {
  lower::Lowerings lowerings;
  Specimens specimens;  ///< They take each of its paths.
};

/// A kind of GPU.
struct Card {
  int capability = 0;  ///< 90 for compute capability 9.0.
  int multiprocessors = 0;
  std::function<std::string(const std::string& source)> compile{};  ///< From CUDA C++ to PTX.
};

inline constexpr const char* kCudnnAttention = "cudnn_attention";

/// The first that takes a node has it.
Dict<Override> overrides(const Card& card);

/// An override's name, and the narrowest type of a node that it took.
using Use = std::pair<std::string, DType>;

/// The lowerings of all those. With `uses`, it notes there what they take.
lower::Lowerings joined(const Dict<Override>& overrides, std::set<Use>* uses = nullptr);

}  // namespace sculler::cuda
