#include "run/trials.h"

#include "base/system.h"
#include "data/dataset.h"
#include "report/profiler.h"
#include "step/inputs.h"
#include "train/learner.h"

namespace sculler {
namespace {

int64_t read_epoch(Loader& loader, int epoch) {
  int64_t images = 0;
  loader.start(epoch);
  while (const auto batch = loader.next()) images += batch->positions;
  return images;
}

// Fills the cache, and returns the next epoch. One epoch drops its last partial batch, which for small data
// is much of it.
int warm_up(Loader& loader, int64_t samples) {
  constexpr int kMostEpochs = 5;
  std::vector<bool> seen(samples);
  int epoch = 0;
  while (epoch < kMostEpochs && std::ranges::count(seen, true) < 0.995 * samples) {
    loader.start(epoch++);
    while (const auto batch = loader.next()) {
      for (const int64_t index : batch->indices) {
        if (index >= 0) seen[index] = true;
      }
    }
  }
  return epoch;
}

StepTime time_trial(const Devices& devices, const Trial& trial, const std::function<void(int64_t)>& start,
                    const std::function<void()>& wait) {
  constexpr int kWarmUpSteps = 2;
  for (int number = 0; number < kWarmUpSteps; ++number) start(number);
  wait();

  std::optional<Profile> profile;
  if (!trial.profile_folder.empty()) profile.emplace(devices);
  const double began = wall_seconds();
  int64_t steps = 0;
  do {
    start(kWarmUpSteps + steps);
  } while (++steps < trial.steps && devices.any(wall_seconds() < began + trial.seconds));
  wait();
  StepTime time{(wall_seconds() - began) / steps, steps};
  if (profile) time.profile = profile->finish(steps, trial.profile_folder);
  return time;
}

HostBatch noise_for(const Setup& setup, const Devices& devices, LoaderOptions loading) {
  loading.local_devices = devices.local_places();
  return synthetic_batch(loading, setup.card().options.num_classes, setup.sample_fields());
}

}  // namespace

InputRate time_loader(Loader& loader, int64_t samples, double seconds) {
  int epoch = warm_up(loader, samples);
  const double began = wall_seconds();
  const double cpu_before = cpu_seconds();
  int64_t images = 0;
  do {
    images += read_epoch(loader, epoch++);
  } while (wall_seconds() < began + seconds);
  return {images / (wall_seconds() - began), images / (cpu_seconds() - cpu_before)};
}

double images_per_core(const Setup& setup) {
  const Dataset few = spread_samples(setup.material().samples->train, 256);
  LoaderOptions options = setup.loading(/*training=*/true);
  options.layout = {.device_batch = static_cast<int>(std::min<int64_t>(few.size, 32))};
  options.epoch_samples = {};
  options.sizes.train_batch_sizes = {};
  Loader loader(few, options);
  return time_loader(loader, few.size, 1).per_cpu_second;
}

StepTime time_step(const Setup& setup, Learner& learner, const Trial& trial) {
  const LoaderOptions loading = setup.loading(/*training=*/true);
  const HostBatch batch = noise_for(setup, learner.devices(), loading);
  return time_trial(
      learner.devices(), trial,
      [&](int64_t update) { learner.train_step(batch, loading.layout, {.update = update}); },
      [&] { learner.metrics(); });
}

StepTime time_inference(const Setup& setup, Learner& learner, const Trial& trial) {
  LoaderOptions loading = setup.loading(/*training=*/false);
  loading.layout = {.device_batch = loading.layout.device_batch, .devices = loading.layout.devices};
  const HostBatch batch = noise_for(setup, learner.devices(), loading);
  Learner::Impl& impl = impl_of(learner);
  const auto predict = [&](int64_t number) {
    to_host(impl.engine.stage_evaluation(impl.predictor, Weights::trained, batch, number, std::nullopt)());
  };
  return time_trial(learner.devices(), trial, predict, [] {});
}

lower::Module lowered_step(const Setup& setup, Recipe recipe, const Economy& economy, bool has_several_hosts,
                           const lower::Lowerings& overrides) {
  LoaderOptions loading = setup.loading(/*training=*/true);
  loading.layout = economy.layout;
  recipe.shard_weights = economy.shard_weights;
  return lower_training_step(recipe, loading, setup.sample_fields(), has_several_hosts, overrides);
}

}  // namespace sculler
