#pragma once

#include "lower/lower.h"
#include "sculler/base/array.h"

namespace sculler::graph {
struct Window;
}

namespace sculler::cpu {

using graph::Kind;

/// A kernel's buffers, which XLA owns.
struct Call {
  std::vector<Array> in;
  std::vector<Array> out;
  std::span<const int64_t> settings;
};

using Kernel = void (*)(const Call&);

/// Some kernels, by their call targets, and the overrides that call them.
struct Family {
  Dict<Kernel> kernels;
  lower::Lowerings overrides;
};

Family convolution_family();
Family product_family();
Family channel_family();
Family row_family();
Family pool_family();
Family attention_family();

/// The three convolutions with a kernel for each channel, as "depthwise_" and the name of the node.
Dict<Kernel> depthwise_kernels();

/// "winograd" and "winograd_weight_grad", for at least 16 channels on each side.
Dict<Kernel> winograd_kernels();

/// "blocked_matmul" of two matrices, and the three convolutions without groups or dilation, as
/// "patch_" and the name of the node.
Dict<Kernel> patch_kernels();

/// Whether AMX multiplies this type, so fast that oneDNN does better than our products, Winograd's method and
/// attention.
bool suits_matrix_units(DType dtype);

/// matmul. An operand that has just been transposed in its last two axes is read as it was.
Tensor product(const Tensor& a, const Tensor& b);

/// Every family of kernels as one.
const Family& compute_family();

/// The kernels that wait for other devices and hosts.
const Dict<Kernel>& collective_kernels();

/// The kernels take f32 and bf16. Other types are lowered portably.
inline bool has_kernels_for(DType dtype) { return dtype == DType::f32 || dtype == DType::bf16; }

/// The type in which a kernel is given numbers of any type but f64.
inline DType kernel_type(DType dtype) { return has_kernels_for(dtype) ? dtype : DType::f32; }

Dims to_settings(const graph::Window& window);
graph::Window window_from(std::span<const int64_t> settings);

}  // namespace sculler::cpu
