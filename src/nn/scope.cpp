#include "sculler/nn/scope.h"

#include "base/convert.h"
#include "base/errors.h"
#include "base/system.h"
#include "graph/graph.h"
#include "sculler/graph/ops.h"

namespace sculler {

struct Scope::Store {
  Tensors weights;
  Pass pass;
  Dict<Variable> used{};
  Tensors updates{};
  bool declaring = false;  ///< Weights and scalars are made up as they are asked for.
};

Scope::Scope(Tensors weights, Pass pass)
    : store_(std::make_shared<Store>(Store{std::move(weights), std::move(pass)})) {}

std::string Scope::full_name(Name name) const {
  return path_.empty() ? std::string(name) : fmt::format("{}.{}", path_, name);
}

Scope Scope::operator/(Name child) const {
  Scope scope = *this;
  scope.path_ = full_name(child);
  return scope;
}

Scope Scope::operator/(int child) const { return *this / std::to_string(child); }

Scope Scope::shared() const {
  Scope scope = *this;
  scope.shared_ = true;
  return scope;
}

Tensor Scope::variable(Name name, Variable wanted) const {
  const std::string key = full_name(name);
  if (store_->used.contains(key) && !shared_) {
    refuse("{} is declared twice; give each layer its own name, or use shared() to share its weights", key);
  }
  if (store_->declaring && !store_->weights.contains(key)) {
    store_->weights.set(key, full(wanted.shape.dims, 0, wanted.shape.dtype));
  }
  Tensor value = store_->weights[key];
  if (value.shape() != wanted.shape) {
    refuse("{}: the weights have {}, and the layer needs {}", key, to_string(value.shape()),
           to_string(wanted.shape));
  }
  store_->used.set(key, std::move(wanted));
  return value;
}

Tensor Scope::param(Name name, const Dims& dims, const Init& init) const {
  return variable(name, {{DType::f32, dims}, init, /*trained=*/true});
}

Tensor Scope::state(Name name, const Dims& dims, const Init& init, DType dtype) const {
  const Tensor stored = variable(name, {{dtype, dims}, init, /*trained=*/false});
  // A shared layer goes on from its own last update.
  return store_->updates.contains(full_name(name)) ? store_->updates[full_name(name)] : stored;
}

Tensor Scope::fixed(Name name, const Dims& dims, const Init& init, DType dtype) const {
  return variable(name, {{dtype, dims}, init, /*trained=*/false, /*is_fixed=*/true});
}

void Scope::update(Name name, Tensor value) const {
  const std::string key = full_name(name);
  if (!store_->used.contains(key) || store_->used[key].trained || store_->used[key].is_fixed)
    refuse("{}: only what state() gave can be updated", key);
  if (value.shape() != store_->used[key].shape) {
    refuse("{}: the state is {}, and its update {}", key, to_string(store_->used[key].shape),
           to_string(value.shape()));
  }
  store_->updates.set(key, stop_gradient(value));
}

Tensors Scope::updates() const { return store_->updates; }

Key Scope::key() const {
  if (!pass().key) refuse("{} draws random numbers; give the Pass a key", path_);
  return pass().key->fold(path_);
}

Tensor Scope::scalar(Name name) const { return store_->declaring ? full({}, 0) : pass().scalars[name]; }

const Pass& Scope::pass() const { return store_->pass; }

Dict<Variable> declare(const std::function<void(Scope)>& use, DType compute) {
  Dict<Variable> variables;
  graph::trace_function({}, 1, [&](const graph::Values& none) {
    const Scope scope({}, {.training = true, .compute = compute, .key = Key(full({2}, 0, DType::u32))});
    scope.store_->declaring = true;
    use(scope);
    variables = scope.store_->used;
    return none;
  });
  return variables;
}

Arrays initialize(const Dict<Variable>& variables, uint64_t seed) {
  const std::vector<std::string> names = variables.names();
  std::vector<Array> values(names.size());
  parallel_for(std::ssize(names), usable_cores(), [&](int64_t i) {
    const Variable& variable = variables[names[i]];
    values[i] =
        converted(variable.init(Random(seed).fold(names[i]), variable.shape.dims), variable.shape.dtype);
  });
  Arrays arrays;
  for (size_t i = 0; i < names.size(); ++i) arrays.set(names[i], values[i]);
  return arrays;
}

}  // namespace sculler
