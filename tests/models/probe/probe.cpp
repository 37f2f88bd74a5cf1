// Shows the models to the tests that compare them with timm. A model has 10 classes.
//
//   model_probe describe                   prints every architecture's tensors and settings as JSON
//   model_probe drops MODEL HEIGHT WIDTH   prints each dropout and drop path, at rates of 0.25 and 0.5
//   model_probe initialize MODEL HEIGHT WIDTH OUT
//   model_probe run MODEL IN OUT           from the weights, NHWC "x" and the logits' "cotangent", writes the
//                                          logits of both modes, the gradients and the updated statistics
//   model_probe trace MODEL                lowers those, in bfloat16 and with both rates set
//
// MODEL is a name, or the folder of an imported one.

#include <iostream>
#include <nlohmann/json.hpp>

#include "graph/graph.h"
#include "imported/model_graph.h"
#include "io/file.h"
#include "io/safetensors.h"
#include "lower/lower.h"
#include "models/families.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"
#include "sculler/runtime/program.h"

namespace sculler {
namespace {

using Json = nlohmann::json;

constexpr int kClasses = 10;
const ModelOptions kDropping{.num_classes = kClasses, .drop_rate = 0.25, .drop_path = 0.5};

Model model_named(const std::string& name, ModelOptions options) {
  if (name.find('/') == std::string::npos) return create_model(name, options);
  const auto& graph = options.graph = parse_model_graph(read_file(name + "/graph.sculler"));
  options.drop_rate *= graph->follows("drop");
  options.drop_path *= graph->follows("drop_path");
  return create_model("imported", options);
}

Dict<Variable> variables_of(const Model& model, int height, int width) {
  return declare([&](Scope s) { model(s, full({2, height, width, model.info().input.channels}, 0)); });
}

Json describe(const std::string& name, const Architecture& architecture) {
  const ModelInfo& info = architecture.info;
  const Preprocessing& input = info.input;
  Json described{{"tag", architecture.default_tag},
                 {"drop_path", architecture.default_drop_path},
                 {"fixed_input_size", info.fixed_input_size},
                 {"input_size", {input.channels, input.height, input.width}},
                 {"crop_pct", input.crop_pct},
                 {"crop_mode", input.crop_mode},
                 {"interpolation", input.interpolation},
                 {"mean", input.mean},
                 {"std", input.std},
                 {"first_conv", info.first_conv},
                 {"classifier", info.classifier},
                 {"other_classifiers", info.other_classifiers},
                 {"groups", info.groups},
                 {"no_weight_decay", info.no_weight_decay}};
  const Model model = create_model(name, {.num_classes = kClasses});
  for (const auto& [key, variable] : variables_of(model, input.height, input.width)) {
    described[variable.trained ? "parameters" : "buffers"][key] = variable.shape.dims;
  }
  return described;
}

// The number that a constant tensor is filled with.
float number_in(const Tensor& tensor) {
  const graph::Node& node = graph::Node::of(tensor);
  return node.kind() == graph::Kind::constant ? node.get<Array>().values<float>()[0]
                                              : number_in(node.inputs[0]);
}

// The rate and the count of each draw. A model has no other `<` of floats than those of draws with their
// rates.
Json drops(const std::string& name, int height, int width) {
  const Model model = model_named(name, kDropping);
  const Dict<Variable> variables = variables_of(model, height, width);
  const auto traced = graph::trace_function({}, 1, [&](const graph::Values& /*none*/) {
    Tensors weights;
    for (const auto& [key, variable] : variables)
      weights.set(key, full(variable.shape.dims, 0, variable.shape.dtype));
    const Scope s(weights, {.training = true, .key = Key(full({2}, 0, DType::u32))});
    return graph::Values{model(s, full({2, height, width, 3}, 0))};
  });
  Json draws = Json::array();
  for (const auto& node : traced->nodes) {
    if (node->kind() != graph::Kind::less || !is_float(node->inputs[0].dtype())) continue;
    draws.push_back({number_in(node->inputs[1]), element_count(node->shapes[0].dims)});
  }
  return draws;
}

Tensors both_passes(const Model& model, const Dict<Variable>& variables, Pass pass, const Tensors& in) {
  Tensors params;
  for (const auto& [name, variable] : variables) {
    if (variable.trained) params.set(name, in[name]);
  }
  Tensors out{{"evaluation", model({in, pass}, in["x"])}};
  pass.training = true;
  pass.key = Key(full({2}, 0, DType::u32));
  const Scope training(in, pass);
  out.set("training", cast(model(training, in["x"]), DType::f32));
  out.merge(grad(sum(out["training"] * in["cotangent"]), params), "gradient/");
  out.merge(training.updates(), "state/");
  return out;
}

Arrays run(const Model& model, const Arrays& inputs) {
  const Dims& dims = inputs["x"].dims();
  const Dict<Variable> variables = variables_of(model, dims[1], dims[2]);
  const Devices devices({.platform = "cpu"});
  return to_host(
      jit(devices, std::bind_front(both_passes, model, variables, Pass()))(devices.replicate(inputs)));
}

void trace(const Model& model) {
  const Preprocessing& input = model.info().input;
  const Dict<Variable> variables = variables_of(model, input.height, input.width);
  lower::Signature inputs{{"x", {{DType::f32, {3, input.height, input.width, input.channels}}}},
                          {"cotangent", {{DType::f32, {3, kClasses}}}}};
  for (const auto& [name, variable] : variables) inputs.set(name, {variable.shape});
  lower::lower(std::bind_front(both_passes, model, variables, Pass{.compute = DType::bf16}), inputs, {});
}

void probe(const std::vector<std::string>& words) {
  const std::string& command = words.at(0);
  if (command == "describe") {
    Json all;
    for (const auto& [name, architecture] : architectures()) all[name] = describe(name, architecture);
    std::cout << all;
    return;
  }
  if (command == "trace") return trace(model_named(words.at(1), kDropping));
  const Model model = model_named(words.at(1), {.num_classes = kClasses});
  if (command == "drops") {
    std::cout << drops(words.at(1), std::stoi(words.at(2)), std::stoi(words.at(3)));
  } else if (command == "initialize") {
    const Dict<Variable> variables = variables_of(model, std::stoi(words.at(2)), std::stoi(words.at(3)));
    write_safetensors(words.at(4), {.tensors = initialize(variables, 0)});
  } else {
    write_safetensors(words.at(3), {.tensors = run(model, read_safetensors(words.at(2)).tensors)});
  }
}

}  // namespace
}  // namespace sculler

int main(int argc, char** argv) { sculler::probe({argv + 1, argv + argc}); }
