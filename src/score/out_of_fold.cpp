#include "sculler/score/out_of_fold.h"

#include <fmt/format.h>

#include "data/dataset.h"
#include "score/scoring.h"
#include "score/streamed_text.h"
#include "sculler/io/files.h"
#include "vision/model_classes.h"

namespace sculler {
namespace {

// Headings and their cells. A list, since a user's column may have the name of one of ours.
using Cells = std::vector<std::pair<std::string, std::string>>;

Cells number_cells(const std::vector<double>& truth, const Prediction& prediction) {
  Cells cells;
  for (const auto& [name, number] : prediction.numbers) {
    cells.emplace_back("label_" + name, fmt::to_string(truth.at(cells.size() / 2)));
    cells.emplace_back("predicted_" + name, fmt::to_string(number));
  }
  return cells;
}

Cells class_cells(const Prediction& prediction, const Words& names, Task::Classes classes) {
  const std::vector<float>& chances = prediction.outputs;
  const auto likeliest = std::ranges::max_element(chances) - chances.begin();
  std::vector<int32_t> chosen;
  Cells cells{{"predicted", ""}};
  for (int32_t place = 0; place < std::ssize(chances); ++place) {
    if (classes == Task::Classes::several ? chances[place] > 0.5 : place == likeliest)
      chosen.push_back(place);
    cells.emplace_back("prob_" + names.at(place), fmt::to_string(chances[place]));
  }
  cells[0].second = inert_cell(classes_text(chosen, names));
  return cells;
}

}  // namespace

void OutOfFold::add(const Devices& devices, StoredModel model, const Dataset& held_out,
                    const Scoring& scoring) {
  const PredictOptions options{.topk = model.recipe.task.decode ? std::nullopt : std::optional(0)};
  folds_.emplace_back(held_out, predict_pictures(devices, {std::move(model)}, scoring, options, held_out));
}

void OutOfFold::write(const std::string& location) const {
  if (!Cluster::is_first()) return;
  store_streamed(location, /*may_replace=*/true, [&](const WriteText& out) {
    for (size_t fold = 0; fold < folds_.size(); ++fold) {
      const auto& [samples, predictions] = folds_[fold];
      const Words names = labels_of_outputs(predictions.card, "name");
      const Task::Classes classes = task_of(predictions.card).classes;
      for (size_t row = 0, index = 0; row < predictions.paths.size(); ++row, ++index) {
        // A picture that cannot be read has no prediction.
        while (samples.name(index) != predictions.paths[row]) ++index;
        const Prediction prediction = predictions.at(row);
        Cells cells{{"filename", inert_cell(predictions.paths[row])}, {"fold", std::to_string(fold)}};
        const bool has_numbers = samples.values && !prediction.numbers.empty();
        if (!has_numbers) cells.emplace_back("label", inert_cell(label_text(samples, index, names)));
        std::ranges::move(has_numbers       ? number_cells(samples.values(index), prediction)
                          : prediction.text ? Cells{{"predicted", inert_cell(*prediction.text)}}
                                            : class_cells(prediction, names, classes),
                          std::back_inserter(cells));
        Words headings;
        Words line;
        for (const auto& [heading, cell] : cells) {
          headings.push_back(heading);
          line.push_back(cell);
        }
        out((fold + row == 0 ? csv_line(headings) + "\n" : "") + csv_line(line) + "\n");
      }
    }
  });
}

}  // namespace sculler
