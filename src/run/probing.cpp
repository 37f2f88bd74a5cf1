#include "run/probing.h"

#include <map>

#include "base/errors.h"
#include "base/log.h"
#include "data/dataset.h"
#include "run/unseen.h"
#include "sculler/report/console.h"
#include "train/features.h"
#include "train/loaders.h"

namespace sculler {
namespace {

// Samples from all over the data, and one of each class that those miss.
Dataset spread_with_every_class(const Dataset& train, int64_t count) {
  if (count >= train.size) return train;
  std::vector<int64_t> chosen(count);
  for (int64_t i = 0; i < count; ++i) chosen[i] = i * train.size / count;
  std::map<int32_t, int64_t> missed;
  for (int64_t index = 0; !train.text && index < train.size; ++index) {
    for (const int32_t label : labels_of(train, index)) missed.emplace(label, index);
  }
  for (const int64_t index : chosen) {
    for (const int32_t label : labels_of(train, index)) missed.erase(label);
  }
  for (const auto& [label, index] : missed) chosen.push_back(index);
  std::ranges::sort(chosen);
  chosen.erase(std::ranges::unique(chosen).begin(), chosen.end());
  return subset(train, std::move(chosen));
}

}  // namespace

HeadFromData head_from_data(const Devices& devices, const Recipe& recipe, const Setup& setup,
                            const TrainOptions& options, int64_t count, int64_t kept_rows) {
  const TrainingData& samples = *setup.material().samples;
  const Dataset pictures = spread_with_every_class(samples.train, count);
  LoaderOptions once = setup.loading(/*training=*/false);
  once.cache_bytes = 0;
  const int asked = options.batch.batch_size.value_or(32);
  Loader loader = evaluation_loader_on(devices, pictures, once, options.probe ? asked : std::min(asked, 32));
  HeadFromData head{fit_head(devices, recipe, loader, kept_rows)};
  if (!is_read_ahead(samples.train, samples.validation, devices))
    head.digests = digests_among(setup.material().hosts.impl(), pictures, once.threads);
  return head;
}

TrainOptions without_updates(TrainOptions options) {
  if (!options.loss.attack.method.empty())
    refuse("`probe` learns from clean pictures; leave out `attack`, and give it to `sculler validate`");
  options.model.fit_head = false;
  options.optimizer = {};
  options.rate = {.lr = 0};
  options.schedule = {};
  options.schedule.sched = "none";
  options.schedule.epochs = 1;
  options.loss = {};
  options.mixing = {};
  options.sizes = {};
  options.model.lora = 0;
  options.model_ema = false;
  options.run.max_steps.reset();
  return options;
}

RunResult fit_probe(Run& run, Learner& learner, Loaders& data, const Setup& setup,
                    const TrainOptions& options) {
  Recipe recipe = learner.recipe();
  if (!recipe.task.head_loss)
    refuse("the task {} has no Task::head_loss to fit a classifier by; leave out `probe`", recipe.task.name);
  if (!has_linear_head(recipe.model))
    refuse("`probe` needs a classifier that is one linear layer with a bias; leave out {}",
           setup.card().options.head == ModelOptions().head ? "`probe`" : "`head`");

  int64_t unread = 0;
  const auto solve = [&](Learner& /*the same*/) {
    const int64_t wanted = *setup.material().training_size;
    const int64_t count =
        std::min(wanted, most_pictures_kept(recipe.model, setup.card().options.num_classes));
    if (count < wanted)
      logging::warn("only the features of {} of the {} pictures can be kept; to learn from all, fine-tune",
                    count, wanted);
    recipe.weights = learner.weights();
    const HeadFromData head = head_from_data(learner.devices(), recipe, setup, options, count, 0);
    learner.set_weights(head.weights);
    learner.note_seen(head.digests);
    unread = head.unread;
    return head.loss;
  };
  RunResult result = run.fit(learner, data, /*epochs=*/1, options.run,
                             {.callbacks = {console(options.run.log_interval)}, .solve = solve});
  result.bad_files += unread;
  return result;
}

}  // namespace sculler
