#pragma once

#include <map>

#include "sculler/data/data.h"
#include "sculler/train/step.h"

namespace sculler {

/// What a model's outputs stand for. It is saved with the weights.
struct Outputs {
  std::vector<std::string> names{};  ///< Classes, characters or columns.
  int64_t count = std::ssize(names);
  Dict<std::vector<double>> state{};  ///< What the task has measured, such as its targets' scale.
};

/// A model's answer for one picture.
struct Prediction {
  std::vector<int32_t> indices{};  ///< The places of `outputs` among all. None where they are all, in order.
  std::vector<float> outputs{};
  std::optional<std::string> text{};  ///< In place of classes.
  Dict<float> numbers{};              ///< Likewise. Each gets a column of its name.
};

/// Where a model went wrong in one validation, for the report.
struct Mistakes {
  struct Picture {
    int64_t index = 0;  ///< In the data set.
    std::string truth{};
    std::string predicted{};
    double loss = 0;
  };

  std::vector<Picture> wrong{};
  std::vector<std::string> classes{};
  std::map<std::pair<int, int>, int64_t> confusion{};  ///< How often a true class was taken for a class.
  std::map<std::string, std::vector<std::pair<double, double>>> points{};  ///< True and predicted numbers.
};

/// What a model learns, how it is scored, and how its answers are shown. Only `loss` must be set.
struct Task {
  enum class Classes { none, one, several };    ///< How many a picture has, if the outputs are classes.
  enum class Framing { cropped, whole, line };  ///< All but the first forbid crops and mirror images.

  std::string name{};
  Outputs outputs{};
  Classes classes = Classes::none;
  Framing framing = Framing::cropped;

  std::function<void(DataOptions&)> reading{};  ///< Says how labels are read.
  std::function<bool(const Dataset&)> suits{};  ///< Whether such data chooses it, when no task is named.
  std::function<Outputs(const Dataset& train, Outputs of_data)> measure{};

  /// Gives samples the fields that the steps read. `usual_fields` stand for those where there is no data.
  std::function<Dataset(const Dataset&)> with_fields = std::identity();
  Arrays usual_fields{};

  /// The batch's "target", which is then mixed as its pictures are.
  std::function<Tensor(const Batch&, double smoothing)> target{};
  Loss loss{};
  Loss head_loss{};    ///< Summed over the outputs, to fit a new head by. Its batch has no pictures.
  StepFn eval_step{};  ///< By default, it records "loss".

  std::string metric = "loss";                   ///< Which ranks the epochs.
  std::function<bool(Name metric)> is_rising{};  ///< By default, higher_is_better.

  /// Metrics that need all that a validation has emitted. One that gives NaN is left out.
  Dict<std::function<double(const Arrays&)>> overall{};
  std::function<Mistakes(const Arrays& emitted, const Dataset&)> mistakes{};

  /// From the model's f32 outputs to what `predict` gives.
  std::function<Tensor(Tensor)> activate = std::identity();

  /// What an ONNX file calls that, for its user to apply. If empty, the file applies it.
  std::string activation{};

  int64_t kept = 0;  ///< How many of the largest outputs a Prediction has. 0 is all, in their order.
  std::function<Prediction(const Prediction&)> decode{};  ///< From those to a text or to numbers.
};

}  // namespace sculler
