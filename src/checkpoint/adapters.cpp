#include "checkpoint/adapters.h"

#include <cmath>

#include "base/convert.h"
#include "base/errors.h"
#include "base/system.h"
#include "nn/groups.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

constexpr const char* kDown = ".lora_A";
constexpr const char* kUp = ".lora_B";

bool is_factor(Name name) { return name.ends_with(kDown) || name.ends_with(kUp); }

Tensor plus_product(const Tensor& weight, const Tensor& up, const Tensor& down) {
  return weight + matmul(up, down);
}

Array plus_product(const Array& weight, const Array& up, const Array& down) {
  const Dims& dims = weight.dims();
  const int64_t rank = down.dims().empty() ? 0 : down.dims()[0];
  if (dims.size() != 2 || up.dims() != Dims{dims[0], rank} || down.dims() != Dims{rank, dims[1]})
    refuse("a weight of {} has LoRA factors of {} and {}", to_string(dims), to_string(up.dims()),
           to_string(down.dims()));
  const Array sum = copied(converted(weight, DType::f32));
  parallel_for(dims[0], usable_cores(),
               [to = sum.values<float>(), b = up.values<float>(), a = down.values<float>(), rank,
                width = dims[1]](int64_t row) {
                 for (int64_t k = 0; k < rank; ++k) {
                   const float factor = b[row * rank + k];
                   for (int64_t i = 0; i < width; ++i) to[row * width + i] += factor * a[k * width + i];
                 }
               });
  return sum;
}

template <class T>
Dict<T> merged(const Dict<T>& weights) {
  Dict<T> whole;
  for (const auto& [name, weight] : weights) {
    if (is_factor(name)) continue;
    const bool is_adapted = weights.contains(name + kUp);
    whole.set(name, is_adapted ? plus_product(weight, weights[name + kUp], weights[name + kDown]) : weight);
  }
  return whole;
}

}  // namespace

Dict<Variable> with_adapters(const Dict<Variable>& variables, const ModelInfo& model, int rank) {
  if (rank < 0 || rank > 1024) refuse("`lora` is {}; it takes a rank of 1 to 1024", rank);
  if (rank == 0) return variables;
  Dict<Variable> adapted;
  for (const auto& [name, variable] : variables) {
    const bool is_fixed =
        variable.trained && !classifier_with(name, model) && !belongs_to_norm(name, variables);
    adapted.set(name, is_fixed ? Variable{variable.shape, variable.init, false, true} : variable);
    const Dims& dims = variable.shape.dims;
    if (!is_fixed || dims.size() != 2 || !name.ends_with("weight")) continue;
    const Shape down{DType::f32, {rank, dims[1]}};
    const Shape up{DType::f32, {dims[0], rank}};
    adapted.set(name + kDown, {down, uniform_init(1 / std::sqrt(dims[1]))});
    adapted.set(name + kUp, {up, constant(0)});
  }
  if (adapted.size() == variables.size())
    refuse("`lora` adapts linear layers, and this model has none besides its classifier; leave it out");
  return adapted;
}

Arrays with_first_adapters(Arrays weights, const Dict<Variable>& variables, uint64_t seed) {
  Dict<Variable> missing;
  for (const auto& [name, variable] : variables) {
    if (is_factor(name) && !weights.contains(name)) missing.set(name, variable);
  }
  weights.merge(initialize(missing, seed));
  return weights;
}

Arrays with_adapters_merged(const Arrays& weights) { return merged(weights); }

Tensors with_adapters_merged(const Tensors& weights) { return merged(weights); }

}  // namespace sculler
