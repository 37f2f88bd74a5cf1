#include "tasks/class_scores.h"

#include <cmath>

#include "data/dataset.h"

namespace sculler {

namespace {

std::vector<int32_t> predicted_in(const Arrays& outputs, int64_t picture) {
  const Array row = outputs["predicted"].rows(picture, 1);
  if (row.dtype() == DType::i32) return {row.values<int32_t>()[0]};
  std::vector<int32_t> labels;
  for (int32_t label = 0; label < row.size(); ++label) {
    if (row.values<uint8_t>()[label] != 0) labels.push_back(label);
  }
  return labels;
}

// The areas under one class's ROC curve and its precision-recall curve. Equal scores share a threshold.
std::array<double, 2> areas_of(const Arrays& outputs, int64_t label) {
  const int64_t classes = outputs["score"].dims()[1];
  const std::span scores = outputs["score"].values<float>();
  const std::span truths = outputs["truth"].values<uint8_t>();
  std::vector<std::pair<float, bool>> ranked;
  for (int64_t place = label; place < std::ssize(scores); place += classes)
    ranked.emplace_back(scores[place], truths[place] != 0);
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<float, bool>::first);
  double hits = 0;
  double alarms = 0;
  double positives = 0;
  double negatives = 0;
  std::array<double, 2> areas{};
  for (size_t i = 0; i < ranked.size(); ++i) {
    ++(ranked[i].second ? positives : negatives);
    if (i + 1 < ranked.size() && ranked[i + 1].first == ranked[i].first) continue;
    areas[0] += negatives * (hits + positives / 2);
    hits += positives;
    alarms += negatives;
    areas[1] += positives * hits / (hits + alarms);
    positives = negatives = 0;
  }
  return {areas[0] / (hits * alarms), alarms > 0 ? areas[1] / hits : NAN};
}

double mean_area(const Arrays& outputs, int curve) {
  double total = 0;
  double count = 0;
  for (int64_t label = 0; outputs.contains("score") && label < outputs["score"].dims()[1]; ++label) {
    const double area = areas_of(outputs, label)[curve];
    total += std::isnan(area) ? 0 : area;
    count += std::isnan(area) ? 0 : 1;
  }
  return 100 * total / count;
}

}  // namespace

Dict<std::function<double(const Arrays&)>> ranking_metrics() {
  return {{"auroc", [](const Arrays& outputs) { return mean_area(outputs, 0); }},
          {"map", [](const Arrays& outputs) { return mean_area(outputs, 1); }}};
}

Mistakes class_mistakes(const Arrays& outputs, const Dataset& dataset,
                        const std::vector<std::string>& classes) {
  Mistakes mistakes{.classes = classes};
  if (!outputs.contains("predicted") || !outputs.contains("loss")) return mistakes;
  const auto names_of = [&](const std::vector<int32_t>& labels) {
    std::string names;
    for (const int32_t label : labels) {
      // A classifier may have more outputs than there are names.
      while (std::ssize(mistakes.classes) <= label)
        mistakes.classes.push_back(std::to_string(mistakes.classes.size()));
      names += (names.empty() ? "" : ", ") + mistakes.classes[label];
    }
    return labels.empty() ? "none" : names;
  };
  for (int64_t row = 0; row < outputs["index"].size(); ++row) {
    const int64_t index = outputs["index"].values<int64_t>()[row];
    const std::vector<int32_t> predicted = predicted_in(outputs, row);
    const std::vector<int32_t> truth = labels_of(dataset, index);
    const Mistakes::Picture picture{index, names_of(truth), names_of(predicted),
                                    outputs["loss"].values<float>()[row]};
    if (!std::ranges::is_permutation(predicted, truth)) mistakes.wrong.push_back(picture);
    if (!dataset.label_set) ++mistakes.confusion[{truth.at(0), predicted[0]}];
  }
  return mistakes;
}

Dict<double> ClassCounts::scores() const {
  const auto percent = [&](double out_of) { return right == 0 ? 0 : 100 * right / out_of; };
  return {{"precision", percent(predicted)},
          {"recall", percent(samples)},
          {"f1_score", percent((predicted + samples) / 2.0)}};
}

std::vector<ClassCounts> count_classes(const Arrays& outputs, const Dataset& dataset, int64_t classes) {
  std::vector<ClassCounts> counts(classes);
  for (int64_t row = 0; row < outputs["index"].size(); ++row) {
    const std::vector<int32_t> predicted = predicted_in(outputs, row);
    for (const int32_t label : predicted) counts[label].predicted += 1;
    for (const int32_t label : labels_of(dataset, outputs["index"].values<int64_t>()[row])) {
      counts.at(label).samples += 1;
      counts[label].right += std::ranges::count(predicted, label);
    }
  }
  return counts;
}

Dict<double> average_scores(const std::vector<ClassCounts>& classes, const std::string& average) {
  // A class that neither occurs nor is predicted does not count.
  const auto weight_of = [&](const ClassCounts& counts) -> double {
    return average == "weighted" ? counts.samples : counts.samples + counts.predicted > 0;
  };
  ClassCounts all;
  double total_weight = 0;
  for (const ClassCounts& counts : classes) {
    all = {all.samples + counts.samples, all.predicted + counts.predicted, all.right + counts.right};
    total_weight += weight_of(counts);
  }
  if (average == "micro" || total_weight == 0) return all.scores();
  Dict<double> means = ClassCounts().scores();
  for (const ClassCounts& counts : classes) {
    for (const auto& [name, score] : counts.scores())
      means.set(name, means[name] + score * weight_of(counts) / total_weight);
  }
  return means;
}

}  // namespace sculler
