#include "train/features.h"

#include <cmath>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

class FeatureProgress : public Callback {
 public:
  ~FeatureProgress() override { logging::show_status(""); }

  void after_validation_batch(Learner& learner) override {
    constexpr double kSecondsBetweenLines = 30;
    const Pace& pace = learner.pace();
    const std::string line =
        fmt::format("Features: {}/{}  {:.0f} img/s", pace.batch + 1, pace.batches, pace.images_per_second());
    logging::show_status(line);
    if (wall_seconds() < logged_at_ + kSecondsBetweenLines) return;
    logging::info("{}", line);
    logged_at_ = wall_seconds();
  }

 private:
  double logged_at_ = wall_seconds();
};

void emit_features(Step& step, const Batch& batch) {
  step.emit("features", step.forward(batch["image"], {.features = true}));
  for (const auto& [name, field] : batch) {
    if (name != "image" && name != "mask") step.emit(name, field);
  }
}

}  // namespace

Arrays features_of(const Devices& devices, const Recipe& recipe, Loader& loader) {
  Learner body(devices, {.model = recipe.model,
                         .weights = recipe.weights,
                         .task = recipe.task,
                         .compute = recipe.compute,
                         .shard_weights = recipe.shard_weights,
                         .callbacks = {std::make_shared<FeatureProgress>()}});
  Arrays rows = body.evaluate(loader, emit_features).outputs;
  if (rows["index"].size() == 0)
    refuse("none of the pictures can be read; `sculler inspect` lists the reasons");
  const std::span values = rows["features"].values<float>();
  const auto wild = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
  if (wild != values.end()) {
    const int64_t row = (wild - values.begin()) / rows["features"].rows(0, 1).size();
    refuse("the features of {} are not finite; leave out `amp`, or use other weights",
           loader.dataset().name(rows["index"].values<int64_t>()[row]));
  }
  return rows;
}

Dataset samples_of(const Arrays& rows, const Dataset& dataset) {
  const std::span indices = rows["index"].values<int64_t>();
  return subset(dataset, {indices.begin(), indices.end()});
}

int64_t most_pictures_kept(const Model& model, int64_t outputs) {
  constexpr int64_t kMostValues = int64_t{1} << 28;
  const Preprocessing& input = model.info().input;
  int64_t of_a_picture = 0;
  declare([&](Scope s) {
    const Tensor features = model.info().features(s, full({2, input.height, input.width, input.channels}, 0));
    of_a_picture = element_count(features.dims()) / 2 / features.dim(-1) * (features.dim(-1) + outputs);
  });
  return kMostValues / of_a_picture;
}

}  // namespace sculler
