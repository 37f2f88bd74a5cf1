#include "score/audit/labels.h"

#include <fmt/format.h>

#include <cmath>

#include "data/dataset.h"
#include "data/folds.h"
#include "score/scoring.h"
#include "train/probe.h"

namespace sculler {
namespace {

constexpr double kLeastOdds = 10;
constexpr double kFewestErrorDeviations = 5;

double median_of(std::vector<double> values) {
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

// The odds of a rival to a label, which must not rest on the rival's being commoner.
double odds_of_rival(double margin, double rivals, double own) {
  constexpr double kLargestMargin = 30;
  return std::exp(std::min(margin - std::max(0.0, std::log(rivals / own)), kLargestMargin));
}

std::vector<Doubt> doubts_of_classes(const Task& task, const Dataset& samples, const Array& logits) {
  std::vector<double> counts(task.outputs.count);
  for (int64_t index = 0; index < samples.size; ++index) {
    for (const int32_t label : labels_of(samples, index)) ++counts.at(label);
  }
  std::vector<Doubt> doubts;
  for (int64_t index = 0; index < samples.size; ++index) {
    const std::span own = logits.rows(index, 1).values<float>();
    const std::vector<int32_t> given = labels_of(samples, index);
    std::vector<int32_t> suggested;
    double odds = 0;
    if (task.classes == Task::Classes::one) {
      suggested = {static_cast<int32_t>(std::ranges::max_element(own) - own.begin())};
      odds = odds_of_rival(own[suggested[0]] - own[given.at(0)], counts[suggested[0]], counts[given[0]]);
    }
    for (int32_t label = 0; task.classes == Task::Classes::several && label < std::ssize(own); ++label) {
      const bool is_given = std::ranges::count(given, label) > 0;
      const double others = samples.size - counts[label];
      const double against = is_given ? odds_of_rival(-own[label], others, counts[label])
                                      : odds_of_rival(own[label], counts[label], others);
      if (is_given != (against > kLeastOdds)) suggested.push_back(label);
      odds = std::max(odds, against);
    }
    if (odds > kLeastOdds) doubts.push_back({index, classes_text(suggested, task.outputs.names), odds});
  }
  return doubts;
}

std::vector<Doubt> doubts_of_numbers(const Dataset& samples, const Array& predicted) {
  const auto predicted_for = [&](int64_t index) { return predicted.rows(index, 1).values<float>(); };
  std::vector<double> worst(samples.size);
  for (int64_t column = 0; column < predicted.dims()[1]; ++column) {
    std::vector<double> errors(samples.size);
    for (int64_t index = 0; index < samples.size; ++index)
      errors[index] = samples.values(index).at(column) - predicted_for(index)[column];
    std::ranges::transform(worst, in_usual_deviations(errors), worst.begin(),
                           [](double so_far, double error) { return std::max(so_far, std::abs(error)); });
  }
  std::vector<Doubt> doubts;
  for (int64_t index = 0; index < samples.size; ++index) {
    if (worst[index] > kFewestErrorDeviations)
      doubts.push_back({index, fmt::format("{:.6g}", fmt::join(predicted_for(index), ", ")), worst[index]});
  }
  return doubts;
}

}  // namespace

std::vector<double> in_usual_deviations(std::vector<double> values) {
  constexpr double kMediansInADeviation = 1.4826;
  const double centre = median_of(values);
  std::vector<double> distances(values.size());
  std::ranges::transform(values, distances.begin(), [&](double value) { return std::abs(value - centre); });
  const double deviation = kMediansInADeviation * median_of(distances);
  for (double& value : values) value = deviation > 0 ? (value - centre) / deviation : 0;
  return values;
}

Verdicts judge_labels(const Devices& devices, const Task& task, const Dataset& samples, const Arrays& rows,
                      std::vector<int64_t> originals) {
  const bool has_classes = task.classes != Task::Classes::none;
  if (!task.head_loss || !(has_classes || samples.values) || rows["features"].dims().size() != 2) return {};
  const std::vector<int> folds = folds_of(samples, std::move(originals), kProbeFolds, /*seed=*/0);
  const std::vector<bool> is_judged = taught_by_other_folds(samples, folds);
  Verdicts verdicts{.judged = std::ranges::count(is_judged, true)};
  if (verdicts.judged == 0) return verdicts;

  const int64_t outputs = task.outputs.count;
  Probe probe(devices, rows, task.head_loss,
              {{"weight", Array(DType::f32, {outputs, rows["features"].dims()[1]})},
               {"bias", Array(DType::f32, {outputs})}});
  probe.choose_penalty(folds, is_judged);
  const Array logits = probe.out_of_fold(folds);
  if (has_classes) {
    verdicts.doubts = doubts_of_classes(task, samples, logits);
  } else {
    const Program in_units =
        jit(devices, [&](const Tensors& in) { return Tensors{{"x", task.activate(in["x"])}}; });
    verdicts.doubts = doubts_of_numbers(samples, in_units(devices.replicate({{"x", logits}}))["x"].to_host());
  }
  std::erase_if(verdicts.doubts, [&](const Doubt& doubt) { return !is_judged[doubt.index]; });
  return verdicts;
}

}  // namespace sculler
