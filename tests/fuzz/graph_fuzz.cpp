// The JSON of an imported model's graph, which is then traced both ways.

#include "graph/graph.h"
#include "imported/replay.h"
#include "io/bytes.h"
#include "io/safetensors.h"
#include "sculler/base/error.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

void trace(const ModelGraph& model) {
  const ModelOptions options{.num_classes = model.classes, .drop_rate = 0.5, .drop_path = 0.5};
  graph::trace_function({}, 1, [&](const graph::Values& /*none*/) {
    const Tensor pictures = full({2, model.input[1], model.input[2], model.input[0]}, 0);
    Tensors weights;
    Tensors trained;
    for (const auto& [name, weight] : model.weights) {
      weights.set(name, full(weight.shape.dims, 1, weight.shape.dtype));
      if (weight.trained) trained.set(name, weights[name]);
    }
    const Pass training{.training = true, .key = Key(full({2}, 0, DType::u32))};
    grad(sum(imported::replay(model, {weights, training}, pictures, options)), trained);
    return graph::Values{imported::replay(model, {weights, {}}, pictures, options)};
  });
}

}  // namespace
}  // namespace sculler

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (std::any_of(data, data + size, [](uint8_t byte) { return byte > 127; }))
    return -1;  // A header is UTF-8.
  try {
    const sculler::TensorFile file{{{"table", sculler::Array(sculler::DType::f32, {16, 8})}},
                                   {{"sculler.graph", std::string(data, data + size)}}};
    sculler::trace(*sculler::parse_model_graph(sculler::array_of(to_safetensors(file))));
  } catch (const sculler::Error&) {
    return 0;
  }
  return 0;
}
