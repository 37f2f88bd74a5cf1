// `train --folds`: a run for each fold.

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands/training.h"
#include "sculler/score/out_of_fold.h"

namespace sculler::cli {

Result train_folds(const Call& unread, const TrainFlags& options, const Cluster& hosts) {
  const int count = *options.splits.folds;
  options.splits.check_folds();
  const std::string folder = folder_for_folds(hosts, options.place);
  std::optional<Devices> devices;
  OutOfFold predictions;
  std::vector<double> scores;
  Result result{{{"folds", Json::array()}, {"output", folder}}, ""};
  for (int fold = 0; fold < count; ++fold) {
    // A preset suits each fold's own pictures, so the flags are read afresh.
    Call call = unread;
    TrainFlags own;
    read_flags(call, own, Purpose::training);
    own.splits.fold = fold;
    own.place = {.model_dir = folder_of_fold(folder, fold)};
    const Trained trained = train_once(call, own, hosts, devices);
    result.json["folds"].push_back(trained.result.json);
    result.status = std::max(result.status, trained.result.status);
    if (result.status > 128) {
      logging::info("To go on with all the folds, repeat the command with --resume {}", shell_word(folder));
      return result;
    }
    result.json["metric"] = trained.run.ranking.column;
    scores.push_back(trained.run.ranking.score(trained.run.best.value()).value());
    StoredModel best = load_model({.checkpoint = trained.run.folder + "/model_best"}, *devices);
    call.configure(best.recipe);
    predictions.add(*devices, std::move(best), trained.validation, {.data = own.data});
  }

  const std::string table = folder + "/out_of_fold.csv";
  predictions.write(table);
  const double mean = std::reduce(scores.begin(), scores.end()) / count;
  double squares = 0;
  for (const double score : scores) squares += (score - mean) * (score - mean);
  const double deviation = std::sqrt(squares / (count - 1));
  result.json.update({{"mean", mean}, {"std", deviation}, {"out_of_fold", table}});
  result.text = logging::printable(fmt::format(
      "Mean {0}: {1:.4g}, with a standard deviation of {2:.3g} over {3} folds ({4:.4g})\n"
      "Models:      {5}/fold-*/model_best\nPredictions: {6}\nNext:        {7} report {8}/fold-*\n",
      result.json["metric"].get<std::string>(), mean, deviation, count, fmt::join(scores, ", "), folder,
      table, shell_word(unread.program), shell_word(folder)));
  return result;
}

}  // namespace sculler::cli
