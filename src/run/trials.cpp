#include "run/trials.h"

#include "base/system.h"
#include "data/dataset.h"
#include "report/profiler.h"
#include "step/inputs.h"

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

StepTime time_step(const Setup& setup, Learner& learner, double seconds, int64_t steps,
                   const std::string& profile_folder) {
  constexpr int kWarmUpSteps = 2;
  const Devices& devices = learner.devices();
  LoaderOptions loading = setup.loading(/*training=*/true);
  loading.local_devices = devices.local_places();
  const HostBatch batch = synthetic_batch(loading, setup.card().options.num_classes, setup.sample_fields());
  Progress at;
  for (; at.update < kWarmUpSteps; ++at.update) learner.train_step(batch, loading.layout, at);
  learner.metrics();  // It waits for the devices.

  std::optional<Profile> profile;
  if (!profile_folder.empty()) profile.emplace(devices);
  const double began = wall_seconds();
  do {
    learner.train_step(batch, loading.layout, at);
  } while (++at.update - kWarmUpSteps < steps && devices.any(wall_seconds() < began + seconds));
  learner.metrics();
  StepTime time{(wall_seconds() - began) / (at.update - kWarmUpSteps), at.update - kWarmUpSteps};
  if (profile) time.profile = profile->finish(time.steps, profile_folder);
  return time;
}

lower::Module lowered_step(const Setup& setup, Recipe recipe, const Economy& economy, bool has_several_hosts,
                           const lower::Lowerings& overrides) {
  LoaderOptions loading = setup.loading(/*training=*/true);
  loading.layout = economy.layout;
  recipe.shard_weights = economy.shard_weights;
  return lower_training_step(recipe, loading, setup.sample_fields(), has_several_hosts, overrides);
}

}  // namespace sculler
