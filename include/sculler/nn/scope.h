#pragma once

#include <array>
#include <optional>

#include "sculler/graph/key.h"
#include "sculler/nn/init.h"

namespace sculler {

/// The mode of one pass through a model or an optimizer.
struct Pass {
  bool training = false;

  /// The type of convolutions and matrix products. Weights, statistics and losses stay f32.
  DType compute = DType::f32;

  std::optional<Key> key{};  ///< For dropout.
  Tensors scalars{};         ///< From the host, such as "lr".

  /// Whether batch norm takes its statistics from all devices, inside per_device.
  bool sync_batch_norm = false;

  /// f32 [batch], 0 for the rows that are padding, which batch norm then leaves out. Empty if there are none.
  Tensor mask{};

  /// Whether `recomputed` blocks trade time for memory.
  bool grad_checkpointing = false;

  /// The batch's other fields, such as lengths. They are absent while weights are declared.
  Tensors inputs{};

  /// Whether batch norm keeps to its running statistics in training too.
  bool freeze_batch_norm = false;

  /// The height and width that the weights are for, where the pictures may have others.
  std::optional<std::array<int64_t, 2>> own_size{};
};

/// A weight that a model or an optimizer asks for.
struct Variable {
  Shape shape{};
  Init init{};
  bool trained = true;
  bool is_fixed = false;  ///< Whether it is neither trained nor updated.
};

/// A dotted path into one flat dictionary of weights, such as "layer1.0.conv1", during one pass.
class Scope {
 public:
  Scope(Tensors weights, Pass pass);

  Scope operator/(Name child) const;
  Scope operator/(int child) const;

  /// The same path, under which a name may be used again, to share its weight.
  Scope shared() const;

  /// A trained f32 weight.
  Tensor param(Name name, const Dims& dims, const Init& init) const;

  /// A value that is carried from step to step and not trained, such as a running mean.
  Tensor state(Name name, const Dims& dims, const Init& init, DType dtype = DType::f32) const;

  /// A value that is stored with the weights and never changes.
  Tensor fixed(Name name, const Dims& dims, const Init& init, DType dtype = DType::f32) const;

  /// Records the next value of some state.
  void update(Name name, Tensor value) const;

  /// All that has been recorded in this pass, by full name.
  Tensors updates() const;

  /// The pass's key, folded with this path.
  Key key() const;

  Tensor scalar(Name name) const;
  bool training() const { return pass().training; }
  DType compute() const { return pass().compute; }
  const Pass& pass() const;
  const std::string& path() const { return path_; }

 private:
  friend Dict<Variable> declare(const std::function<void(Scope)>& use, DType compute);

  struct Store;
  Tensor variable(Name name, Variable wanted) const;
  std::string full_name(Name name) const;

  std::shared_ptr<Store> store_;
  std::string path_;
  bool shared_ = false;
};

/// The variables that `use` asks for in a training pass, by full name. It is traced for shapes alone.
Dict<Variable> declare(const std::function<void(Scope)>& use, DType compute = DType::f32);

/// First values, each a function of the seed and its name.
Arrays initialize(const Dict<Variable>& variables, uint64_t seed);

using Layer = std::function<Tensor(Scope, Tensor)>;

}  // namespace sculler
