#pragma once

#include <map>

#include "runtime/estimate.h"
#include "sculler/runtime/program.h"
#include "step/inputs.h"
#include "step/store.h"

namespace sculler {

enum class Weights { trained, averaged };

/// A step for evaluation, and its program once it has been run.
struct Evaluator {
  StepFn step;
  std::optional<Program> program{};
  StateLayout trained{};  ///< What it reads: the model, and from the steps' own state.
  StateLayout averaged{};
};

/// Starts a step whose inputs are on their way to the devices, and returns its results without the state. It
/// is called once.
using Launch = std::function<Buffers()>;

/// A recipe's state on the devices, and the programs that change and read it.
class Engine {
 public:
  Engine(Devices devices, Recipe recipe);

  const Devices& devices() const { return devices_; }
  const Recipe& recipe() const { return recipe_; }
  const ModelOutline& model() const { return model_; }
  int compiles() const { return compiles_; }

  // These upload a step's inputs. It takes the state as that is at its launch.
  Launch stage_training(const HostBatch& batch, const BatchLayout& usual, const Occasion& occasion,
                        int frozen_groups, const std::optional<Requests>& requests);
  Launch stage_evaluation(Evaluator& evaluator, Weights which, const HostBatch& batch, int64_t number,
                          const std::optional<Requests>& requests);

  /// Compiles the program that stage_training would launch.
  void compile_training(const HostBatch& batch, const BatchLayout& usual, const Occasion& occasion,
                        int frozen_groups, const std::optional<Requests>& requests);

  /// Of the hungriest training step that has been compiled.
  Estimate training_memory() const;

  // See Store.
  Arrays download(Name prefix = "", bool is_wanted = true) { return store_.download(prefix, is_wanted); }
  void upload(const Arrays& changes) { store_.upload(changes); }
  void forget(Name prefix) { store_.forget(prefix); }

 private:
  struct Training {
    Program program;
    StateLayout state;
  };

  /// All that a training program depends on: the batch's shape and layout, the frozen groups, and the
  /// schedules' names.
  using TrainingKind = std::tuple<Dims, int, int, int, std::vector<std::string>>;

  Buffers send(const StepInputs& from_host) const;

  /// The training step for a batch, and its inputs from the host, on their way.
  std::pair<const Training&, Buffers> prepare_training(const HostBatch& batch, const BatchLayout& usual,
                                                       const Occasion& occasion, int frozen_groups,
                                                       const std::optional<Requests>& requests);

  Buffers all_inputs(Buffers state, const Buffers& sent) const;

  /// Calls `use`, and tells the user of any compile of `program` that it makes.
  void announcing_compiles(const Program& program, Name what, const std::function<void()>& use);

  Devices devices_;
  Recipe recipe_;
  ModelOutline model_;
  Arrays frozen_on_host_;
  Buffers frozen_;
  Store store_;
  std::map<TrainingKind, Training> trainings_;
  int compiles_ = 0;
};

}  // namespace sculler
