#include "cuda/cuda.h"

#include "base/system.h"
#include "cuda/families.h"
#include "graph/replay.h"
#include "lower/portable.h"
#include "sculler/graph/ops.h"

namespace sculler::cuda {

Tensor noise_input(Scope s, Name name, const Dims& dims) {
  return cast(s.param(name, dims, normal_init(1)), s.compute());
}

Values portably(const Values& operands, const graph::Body& body) {
  const auto block = graph::trace_block(graph::shapes_of(operands), body);
  return graph::replay(*block, graph::substituting(block->parameters, operands),
                       [](const Node& node, const Values& in) -> Lowered {
                         const auto* rewriting =
                             std::get_if<lower::Rewriting*>(&lower::portable(node.kind()));
                         return rewriting != nullptr ? Lowered((*rewriting)(node, in)) : std::nullopt;
                       });
}

Dict<Override> overrides(int capability) {
  Dict<Override> all{{"max_pooling", pooling_by_slices()},
                     {"first_convolution", folded_strides()},
                     {"strided_groups", gradients_by_phase()}};
  if (capability >= 80) all.set("attention", attention_by_cudnn());
  if (environment("SCULLER_X").find("pointwise") != std::string::npos)
    all.set("pointwise", pointwise_products());
  for (const auto& name : all.names())
    if (environment("SCULLER_X").find("no_" + name) != std::string::npos) all = all.without(name);
  return all;
}

lower::Lowerings joined(const Dict<Override>& overrides, std::set<std::string>* used) {
  lower::Lowerings all;
  for (const auto& [name, one] : overrides) {
    for (const auto& [kind, lowering] : one.lowerings) {
      all[kind] = [earlier = all[kind], own = lowering, own_name = name, used](const Node& node,
                                                                               const Values& in) {
        if (Lowered taken = earlier ? earlier(node, in) : std::nullopt) return taken;
        Lowered taken = own(node, in);
        if (taken && used != nullptr) used->insert(own_name);
        return taken;
      };
    }
  }
  return all;
}

}  // namespace sculler::cuda
