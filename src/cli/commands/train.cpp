#include <cmath>

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands/training.h"
#include "cli/notebook.h"

namespace sculler::cli {
namespace {

void describe_data(const Material& material, const TrainFlags& options) {
  const Outputs& outputs = material.task.outputs;
  if (material.task.classes == Task::Classes::one &&
      options.model.shape.num_classes.value_or(outputs.count) < 2) {
    if (outputs.count > 1)
      refuse("the model has one output; it needs one for each of {} classes", outputs.count);
    refuse("{} has only one class; put the pictures of each class in a folder of its own",
           options.data.data_dir);
  }
  logging::info("Data: {} training and {} validation images {} {} {} ({}).", material.samples->train.size,
                material.samples->validation.size,
                material.task.classes == Task::Classes::none ? "for " + material.task.name + ", with" : "of",
                outputs.count,
                material.task.classes != Task::Classes::none ? "classes"
                : outputs.count == 1                         ? "output"
                                                             : "outputs",
                abridged(outputs.names, 10));
  const bool are_numbers =
      std::ranges::all_of(outputs.names, [](Name name) { return integer_in(name).has_value(); });
  if (are_numbers && outputs.count > 10 && options.task.empty() && !options.fake_data && !material.keeps_head)
    logging::info(
        "Whole numbers are taken for classes. If they are quantities, such as ages, add --task regression.");
}

Json to_json(const RunResult& run, const Learner& learner, int64_t skipped) {
  const History& history = learner.record();
  Json json{{"best_metric", run.best ? Json(*run.ranking.score(*run.best)) : Json()},
            {"best_epoch", run.best ? Json(run.best->epoch) : Json()},
            {"epochs", Json::array()},
            {"global_batch_size", history.global_batch},
            {"compiles", learner.compiles()},
            {"skipped", skipped},
            {"output", run.folder}};
  for (const EpochRow& row : history.epochs) {
    Json& entry = json["epochs"].emplace_back(Json{{"epoch", row.epoch}});
    for (const auto& [name, value] : columns_of(row)) entry[name] = value;
  }
  if (history.start) json["start_metric"] = run.ranking.score(*history.start).value_or(NAN);
  return json;
}

std::string closing_words(const RunResult& run, const std::string& program) {
  if (!run.best) return "";
  const double score = *run.ranking.score(*run.best);
  logging::info("*** Best metric: {} (epoch {})", score, run.best->epoch);
  const std::string when = run.best->epoch == kStartEpoch ? "before the first epoch; no epoch did as well"
                                                          : fmt::format("at epoch {}", run.best->epoch);
  const std::string next = run.exit_status > 128
                               ? "train --resume " + shell_word(run.folder)
                               : "predict PICTURES --checkpoint " + shell_word(run.folder + "/model_best");
  return logging::printable(fmt::format(
      "Best {0}: {1:.4g}, {2}\nModel:  {3}/model_best\nReport: {3}/report.html\nNext:   {4} {5}\n",
      run.ranking.column, score, when, run.folder, shell_word(program), next));
}

}  // namespace

Trained train_once(Call& call, TrainFlags& options, const Cluster& hosts, std::optional<Devices>& open) {
  auto [run, material] = open_run_as_read(call, options, Purpose::training, hosts);
  data_of(material);
  material = with_samples(std::move(material), options);
  describe_data(material, options);
  const auto [setup, devices] = set_up_on_devices(call, options, material, open);
  open = devices;
  Loaders data = setup.loaders(devices);
  const DType compute = options.device.compute(fastest_safe_type(devices));
  Recipe recipe = recipe_for(call, setup, compute, data.train.batches_per_epoch());
  std::ranges::copy(notebook_callbacks(), std::back_inserter(recipe.callbacks));
  Learner learner = setup.learner(devices, std::move(recipe));
  const ModelCard& card = setup.card();
  logging::info("Model: {} with {} parameters, on {}x{} pictures, in {}. Global batch: {}.",
                card.architecture, learner.parameter_count(), card.input.width, card.input.height,
                to_string(learner.recipe().compute), describe_batch(setup.plan()));

  const RunResult result = setup.fit(run, learner, data);
  const int64_t skipped = result.bad_files + std::ssize(material.data->left_out) + material.samples->repeats;
  if (skipped > 0) logging::info("Pictures and label rows that were not used: {}.", skipped);
  return {{to_json(result, learner, skipped), closing_words(result, call.program), result.exit_status},
          result,
          material.samples->validation};
}

Result train(Call& call) {
  const Call unread = call;
  TrainFlags options;
  const Cluster hosts = read_flags(call, options, Purpose::training);
  if (options.splits.folds && !options.splits.fold) return train_folds(unread, options, hosts);
  std::optional<Devices> devices;
  return train_once(call, options, hosts, devices).result;
}

}  // namespace sculler::cli
