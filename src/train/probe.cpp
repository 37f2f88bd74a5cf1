#include "train/probe.h"

#include <array>
#include <limits>

#include "base/convert.h"
#include "data/folds.h"
#include "sculler/graph/ops.h"
#include "train/minimise.h"

namespace sculler {
namespace {

// Strongest first, since each head starts from the one before.
constexpr std::array kPenalties{3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1};
constexpr int kStepsFromNearby = 25;
constexpr int kStepsFromZero = 150;

// With so many rows held out, more folds would hardly change the choice.
constexpr int64_t kEnoughHeldOut = 1000;

// "fitted" is [features + 1, classes], with the biases last.
Tensors regress(const Tensors& in, const Loss& head_loss, int64_t kept_rows) {
  const Batch batch = in.under("rows.");
  const int64_t width = batch["features"].dim(-1);
  const int64_t classes = in["bias"].dim(0);
  // A text has features at each step in time.
  const Tensor features = reshape(batch["features"], {-1, width});
  Dims logit_dims = batch["features"].dims();
  logit_dims.back() = classes;
  const Tensor centre = mean(features, {0});
  const Tensor deviation = sqrt(mean((features - centre) * (features - centre)));
  // Pictures that are all alike differ only by rounding.
  const Tensor spread = maximum(deviation, 1e-4 * sqrt(mean(centre * centre))) + 1e-12;
  const Tensor standard = (features - centre) / spread;

  // What is fitted is added to the kept rows' logits, and to their mean in place of each new row's.
  const Tensor is_new = cast(arange(classes) >= kept_rows, DType::f32);
  const Tensor weight =
      kept_rows > 0 ? transpose(reshape(in["weight"], {classes, width}), {1, 0}) : full({width, classes}, 0);
  const Tensor bias = kept_rows > 0 ? in["bias"] : full({classes}, 0);
  const Tensor before = kept_rows > 0 ? matmul(features, weight) + bias : bias;

  const auto weight_of = [&](const Tensor& fitted) { return slice(fitted, 0, 0, width) * is_new; };
  const auto bias_of = [&](const Tensor& fitted) { return slice(fitted, 0, width, width + 1) * is_new; };
  const auto logits_of = [&](const Tensor& fitted) {
    return reshape(before + matmul(standard, weight_of(fitted)) + bias_of(fitted), logit_dims);
  };
  const Tensor count = maximum(sum(in["learnt"]), 1);
  const auto objective = [&](const Tensor& fitted) {
    const Tensor squares = sum(weight_of(fitted) * weight_of(fitted));
    return (sum(in["learnt"] * head_loss(logits_of(fitted), batch)) + in["penalty"] / 2 * squares) / count;
  };
  const Tensor fitted = minimised(objective, in["start"], in["steps"], 1 / (width + in["penalty"] / count));
  const Tensor added = weight_of(fitted) / spread;
  const Tensor logits = logits_of(fitted);
  return {{"fitted", fitted},
          {"logits", logits},
          {"loss", head_loss(logits, batch)},
          {"weight", reshape(transpose(weight + added, {1, 0}), in["weight"].dims())},
          {"bias", bias + reshape(bias_of(fitted) - matmul(reshape(centre, {1, width}), added), {classes})}};
}

std::vector<bool> outside_fold(const std::vector<int>& folds, int fold) {
  std::vector<bool> outside(folds.size());
  for (size_t row = 0; row < folds.size(); ++row) outside[row] = folds[row] != fold;
  return outside;
}

}  // namespace

Probe::Probe(Devices devices, const Arrays& rows, const Loss& loss, const Arrays& head, int64_t kept_rows)
    : devices_(std::move(devices)),
      program_(jit(devices_, [=](const Tensors& in) { return regress(in, loss, kept_rows); })) {
  Arrays inputs{{"weight", converted(head["weight"], DType::f32)},
                {"bias", converted(head["bias"], DType::f32)},
                {"start", Array(DType::f32, {rows["features"].dims().back() + 1, head["bias"].size()})}};
  for (const auto& [name, values] : rows) {
    if (name != "index") inputs.set("rows." + name, values);
  }
  inputs_ = devices_.replicate(inputs);
  zero_ = inputs_["start"];
}

Buffers Probe::solve(const std::vector<bool>& learnt, double penalty, const Buffer& start, int steps) const {
  Buffers inputs = inputs_;
  inputs.set("start", start);
  inputs.merge(
      devices_.replicate({{"learnt", Array::of<float>({learnt.begin(), learnt.end()}, {std::ssize(learnt)})},
                          {"penalty", Array::scalar<float>(penalty)},
                          {"steps", Array::scalar(steps)}}));
  return program_(inputs);
}

Arrays Probe::fetch(const Buffers& solved, const std::vector<std::string>& names) const {
  Arrays own;
  for (const std::string& name : names) own.set(name, solved[name].to_host());
  return devices_.broadcast(own);
}

double Probe::choose_penalty(const std::vector<int>& folds, const std::vector<bool>& scored) {
  struct Trial {
    int fold;
    std::vector<size_t> held_out;
    Buffer fitted;
  };
  std::vector<Trial> trials;
  int64_t held_out = 0;
  for (int fold = 0; fold < kProbeFolds && held_out < kEnoughHeldOut; ++fold) {
    Trial trial{fold, {}, zero_};
    for (size_t row = 0; row < folds.size(); ++row) {
      if (folds[row] == fold && scored[row]) trial.held_out.push_back(row);
    }
    held_out += std::ssize(trial.held_out);
    if (!trial.held_out.empty()) trials.push_back(std::move(trial));
  }
  if (trials.empty()) return penalty_;

  double least = std::numeric_limits<double>::infinity();
  for (const double penalty : kPenalties) {
    double total = 0;
    for (Trial& trial : trials) {
      const Buffers solved = solve(outside_fold(folds, trial.fold), penalty, trial.fitted, kStepsFromNearby);
      trial.fitted = solved["fitted"];
      const Array losses = fetch(solved, {"loss"})["loss"];
      for (const size_t row : trial.held_out) total += losses.values<float>()[row];
    }
    if (total < least) std::tie(least, penalty_) = std::pair(total, penalty);
    // Past its least, the loss only rises.
    if (total > 1.02 * least) break;
  }
  return penalty_;
}

Arrays Probe::head() const {
  const std::vector<bool> all(inputs_["rows.features"].shape().dims[0], true);
  return fetch(solve(all, penalty_, zero_, kStepsFromZero), {"weight", "bias", "loss"});
}

Array Probe::out_of_fold(const std::vector<int>& folds) const {
  Array all;
  for (int fold = 0; fold < kProbeFolds; ++fold) {
    const Array logits =
        fetch(solve(outside_fold(folds, fold), penalty_, zero_, kStepsFromZero), {"logits"})["logits"];
    if (fold == 0) all = Array(DType::f32, logits.dims());
    for (int64_t row = 0; row < std::ssize(folds); ++row) {
      if (folds[row] == fold)
        std::ranges::copy(logits.rows(row, 1).bytes(), all.rows(row, 1).bytes().begin());
    }
  }
  return all;
}

}  // namespace sculler
