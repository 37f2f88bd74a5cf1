#include "train/pipeline.h"

#include <limits>

#include "base/errors.h"
#include "base/profile.h"
#include "base/system.h"
#include "runtime/queries.h"

namespace sculler {

void expect_loader_suits(const Devices& devices, const LoaderOptions& options) {
  const bool has_same_places = options.local_devices.empty()
                                   ? devices.processes() == 1
                                   : options.local_devices == devices.local_places();
  if (options.layout.devices != devices.replicas() || !has_same_places) {
    refuse(
        "this Loader is not laid out for these {} devices; make it with Learner::loaders, or set its "
        "layout.devices to Devices::replicas and its local_devices to Devices::local_places",
        devices.replicas());
  }
}

Pipeline::Pipeline(const Devices& devices, Loader& loader, int epoch, int64_t first, Requests& pending,
                   Stage stage, Finish finish)
    : loader_(loader),
      has_peers_(devices.processes() > 1),
      next_(first),
      pending_(pending),
      stage_(std::move(stage)),
      finish_(std::move(finish)),
      pace_{.batches = loader.batches_per_epoch()},
      began_(wall_seconds()),
      idle_from_(std::make_shared<std::atomic<double>>(began_)) {
  expect_loader_suits(devices, loader.options());
  loader.start(epoch, first);
}

Pipeline::Started Pipeline::stage_next() {
  const double asked = wall_seconds();
  const HostBatch batch = profile::timed("waiting for input", [&] { return loader_.next().value(); });
  pace_.starved_seconds += std::max(0.0, wall_seconds() - std::max(asked, idle_from_->load()));

  const int64_t number = next_++;
  return {number, batch.positions, batch.indices,
          stage_(batch, number, has_peers_ ? std::optional(std::exchange(pending_, {})) : std::nullopt)};
}

void Pipeline::launch(Started step) {
  const double compiled_before = seconds_compiling();
  step.results = std::exchange(step.launch, nullptr)();
  began_ += seconds_compiling() - compiled_before;
  idle_from_ = std::make_shared<std::atomic<double>>(std::numeric_limits<double>::infinity());
  when_ready(step.results.begin()->second, [time = idle_from_] { *time = wall_seconds(); });
  step.finished_at = idle_from_;
  running_.push_back(std::move(step));
}

void Pipeline::finish_oldest(Requests& heard) {
  const Started oldest = std::move(running_.front());
  running_.pop_front();
  const Arrays results = profile::timed("waiting for the devices", [&] { return to_host(oldest.results); });
  pace_.batch = oldest.number;
  pace_.finished += 1;
  pace_.samples += oldest.samples;
  pace_.seconds = std::min(oldest.finished_at->load(), wall_seconds()) - began_;
  profile::timed("metrics and callbacks", [&] { finish_(results, oldest.indices, pace_); });

  Requests agreed = has_peers_ ? Requests() : std::exchange(pending_, {});
  if (has_peers_) std::ranges::copy(results["agreed_requests"].values<int32_t>(), agreed.values.begin());
  heard.add(agreed);
}

Requests Pipeline::run_until(int64_t end) {
  Requests heard;
  std::optional<Started> staged;
  while (next_ < end && !heard.any()) {
    if (std::optional<Started> before = std::exchange(staged, stage_next())) launch(std::move(*before));
    if (running_.size() > 1) finish_oldest(heard);
  }
  if (staged) launch(std::move(*staged));
  while (!running_.empty()) finish_oldest(heard);
  return heard;
}

}  // namespace sculler
