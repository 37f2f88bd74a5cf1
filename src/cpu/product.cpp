// Matrix products: which kernel takes them, and the call of oneDNN's.

#include "cpu/onednn.h"
#include "graph/primitives.h"
#include "lower/instruction.h"
#include "sculler/graph/ops.h"

namespace sculler::cpu {
namespace {

// `batch` of them, one after another.
dnnl::memory::desc describe_matrices(const Array& array, bool is_transposed, int64_t batch) {
  const int64_t rows = array.dims().end()[-2];
  const int64_t columns = array.dims().back();
  dnnl::memory::dims dims = is_transposed ? Dims{columns, rows} : Dims{rows, columns};
  dnnl::memory::dims strides = is_transposed ? Dims{1, columns} : Dims{columns, 1};
  if (batch > 1) {
    dims.insert(dims.begin(), batch);
    strides.insert(strides.begin(), rows * columns);
  }
  return {dims, type_of(array), strides};
}

// The two settings say which operands are transposed.
void multiply(const Call& call) {
  const Dims& dims = call.out[0].dims();
  const int64_t matrices = element_count({dims.begin(), dims.end() - 2});
  // oneDNN 2 gives garbage where it shares out the inner axis of a batch among spare threads.
  const int64_t turns = DNNL_VERSION_MAJOR < 3 && matrices < kernel_threads() ? matrices : 1;
  const auto& [description, primitive] = planned(call, 0, [&] {
    const int64_t batch = matrices / turns;
    const auto made =
        describe<dnnl::matmul>(std::tuple(describe_matrices(call.in[0], call.settings[0] != 0, batch),
                                          describe_matrices(call.in[1], call.settings[1] != 0, batch),
                                          describe_matrices(call.out[0], false, batch)));
    return std::pair(made, dnnl::matmul(made));
  });
  dnnl::stream stream(engine());
  for (int64_t turn = 0; turn < turns; ++turn) {
    const auto part = [&](const Array& array) { return &array.bytes()[array.bytes().size() / turns * turn]; };
    primitive.execute(stream, {{DNNL_ARG_SRC, {description.src_desc(), engine(), part(call.in[0])}},
                               {DNNL_ARG_WEIGHTS, {description.weights_desc(), engine(), part(call.in[1])}},
                               {DNNL_ARG_DST, {description.dst_desc(), engine(), part(call.out[0])}},
                               {DNNL_ARG_SCRATCHPAD, {description.scratchpad_desc(), engine()}}});
    stream.wait();
  }
}

bool swaps_last_axes(const graph::Node& node) {
  if (node.kind() != Kind::transpose || node.get<Dims>().size() < 2) return false;
  Dims axes = node.get<Dims>();
  std::swap(axes.end()[-1], axes.end()[-2]);
  return std::ranges::is_sorted(axes);
}

struct Factor {
  Tensor stored;
  bool is_transposed = false;
};

Factor factor_of(Tensor x) {
  Factor factor{std::move(x)};
  while (swaps_last_axes(graph::Node::of(factor.stored)))
    factor = {graph::Node::of(factor.stored).inputs[0], !factor.is_transposed};
  return factor;
}

Tensor call_product(const Factor& a, const Factor& b) {
  Dims dims = a.stored.dims();
  dims.end()[-2] = a.stored.dim(a.is_transposed ? -1 : -2);
  dims.back() = b.stored.dim(b.is_transposed ? -2 : -1);
  const bool is_own = dims.size() == 2 && !suits_matrix_units(a.stored.dtype());
  const DType dtype = (is_own ? kernel_type : product_type)(a.stored.dtype());
  return cast(lower::custom_call({is_own ? "blocked_matmul" : "matmul", {a.is_transposed, b.is_transposed}},
                                 {cast(a.stored, dtype), cast(b.stored, dtype)}, {{dtype, dims}})[0],
              a.stored.dtype());
}

std::optional<graph::Values> lower_matmul(const graph::Node& node, const graph::Values& in) {
  const DType dtype = node.shapes[0].dtype;
  if (!is_float(dtype) || dtype == DType::f64) return std::nullopt;
  return graph::Values{product(in[0], in[1])};
}

// A weight's gradient comes as (a b)', which is b' a'.
std::optional<graph::Values> lower_transpose(const graph::Node& node, const graph::Values& in) {
  const graph::Node* source = call_behind(in[0], "matmul");
  if (source == nullptr) source = call_behind(in[0], "blocked_matmul");
  if (source == nullptr || !swaps_last_axes(node)) return std::nullopt;
  const Dims& was = source->get<lower::CustomCall>().settings;
  return graph::Values{call_product({source->inputs[1], was[1] == 0}, {source->inputs[0], was[0] == 0})};
}

}  // namespace

Tensor product(const Tensor& a, const Tensor& b) { return call_product(factor_of(a), factor_of(b)); }

Family product_family() {
  return {{{"matmul", multiply}}, {{Kind::matmul, lower_matmul}, {Kind::transpose, lower_transpose}}};
}

}  // namespace sculler::cpu
