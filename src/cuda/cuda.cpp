#include "cuda/cuda.h"

#include "cuda/families.h"
#include "sculler/graph/ops.h"

namespace sculler::cuda {

namespace {

DType narrowest_type(const Node& node) {
  for (const DType dtype : {node.inputs[0].dtype(), node.shapes[0].dtype}) {
    if (size_of(dtype) == 2) return dtype;
  }
  return DType::f32;
}

}  // namespace

Tensor noise_input(Scope s, Name name, const Dims& dims) {
  return cast(s.param(name, dims, normal_init(1)), s.compute());
}

lower::Lowerings bound_to(const Card& card, const std::map<Kind, CardLowering*>& lowerings) {
  lower::Lowerings bound;
  for (const auto& [kind, lowering] : lowerings) bound[kind] = std::bind_front(lowering, card);
  return bound;
}

Dict<Override> overrides(const Card& card) {
  Dict<Override> all;
  // The kernels use instructions that came with Ampere.
  if (card.capability >= 80) {
    all = {{"batch_norm", channel_passes(card)},
           {"layer_norm", layer_norms(card)},
           {"depthwise_convolution", depthwise_convolutions(card)},
           {"short_attention", short_attention(card)},
           {kCudnnAttention, attention_by_cudnn()}};
  }
  all.merge({{"max_pooling", pooling_by_slices()},
             {"first_convolution", folded_strides()},
             {"strided_groups", gradients_by_phase()}});
  return all;
}

lower::Lowerings joined(const Dict<Override>& overrides, std::set<Use>* uses) {
  lower::Lowerings all;
  for (const auto& [name, one] : overrides) {
    for (const auto& [kind, lowering] : one.lowerings) {
      all[kind] = [earlier = all[kind], own = lowering, own_name = name, uses](const Node& node,
                                                                               const Values& in) {
        if (Lowered taken = earlier ? earlier(node, in) : std::nullopt) return taken;
        Lowered taken = own(node, in);
        if (taken && uses != nullptr) uses->emplace(own_name, narrowest_type(node));
        return taken;
      };
    }
  }
  return all;
}

}  // namespace sculler::cuda
