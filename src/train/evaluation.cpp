#include <cmath>

#include "base/errors.h"
#include "train/learner.h"

namespace sculler {
namespace {

// The rows that have an index, of all the parts, in the order of that index.
Arrays in_data_order(const std::vector<Arrays>& parts) {
  std::vector<std::tuple<int64_t, const Arrays*, int64_t>> rows;
  for (const Arrays& part : parts) {
    const std::span indices = part["index"].values<int64_t>();
    for (int64_t row = 0; row < std::ssize(indices); ++row) {
      if (indices[row] >= 0) rows.emplace_back(indices[row], &part, row);
    }
  }
  std::ranges::sort(rows);
  Arrays joined;
  for (const auto& [name, first] : parts.at(0)) {
    Dims dims = first.dims();
    dims[0] = std::ssize(rows);
    const Array all(first.dtype(), dims);
    for (int64_t i = 0; i < dims[0]; ++i) {
      const auto& [index, part, row] = rows[i];
      std::ranges::copy((*part)[name].rows(row, 1).bytes(), all.rows(i, 1).bytes().begin());
    }
    joined.set(name, all);
  }
  return joined;
}

Dict<double> run_pass(Learner& learner, Loader& loader, Evaluator& evaluator, Weights which, Requests& heard,
                      const std::function<void(const Arrays&)>& take) {
  Learner::Impl& impl = impl_of(learner);
  if (loader.options().training || loader.options().layout.micro_batches > 1) {
    refuse("a training Loader leaves out some pictures; score with one from Learner::evaluation_loader");
  }
  Tally tally;
  const auto start = [&](const HostBatch& batch, int64_t number, const std::optional<Requests>& requests) {
    return impl.engine.stage_evaluation(evaluator, which, batch, number, requests);
  };
  const auto finish = [&](const Arrays& results, const std::vector<int64_t>& indices, const Pace& pace) {
    Tally batch;
    batch.add(results);
    tally.add(results);
    if (Arrays outputs = results.under(kEmitted); !outputs.empty()) {
      outputs.set("index", Array::of(indices, {std::ssize(indices)}));
      take(outputs);
    }
    impl.metrics.merge(batch.metrics(), "batch_");
    impl.metrics.merge(tally.metrics(), "eval_");
    impl.pace = pace;
    impl.pace.is_of_average = which == Weights::averaged;
    notify(learner, &Callback::after_validation_batch);
  };
  Pipeline pipeline(learner.devices(), loader, 0, 0, impl.pending, start, finish);
  while (pipeline.next() < loader.batches_per_epoch() && heard[Requests::stop] == 0)
    heard.add(pipeline.run_until(loader.batches_per_epoch()));
  return tally.metrics();
}

// Runs a pass that a program has asked for. A callback may ask in the middle of a fit, which must find
// everything as it was.
template <class Pass>
auto on_request(Learner& learner, const Pass& pass) {
  Learner::Impl& impl = impl_of(learner);
  const Callbacks callbacks = impl.is_fitting ? std::exchange(impl.callbacks, {}) : impl.callbacks;
  const Dict<double> metrics = impl.metrics;
  const Pace pace = impl.pace;
  const Requests pending = std::exchange(impl.pending, {});
  Requests unheeded;
  notify(learner, &Callback::before_validation);
  auto found = pass(impl.best_weights(), unheeded);
  notify(learner, &Callback::after_validation);
  if (impl.is_fitting)
    std::tie(impl.callbacks, impl.metrics, impl.pace, impl.pending) =
        std::tie(callbacks, metrics, pace, pending);
  return found;
}

Evaluation evaluate_with(Learner& learner, Loader& loader, Evaluator& evaluator) {
  return on_request(learner, [&](Weights which, Requests& heard) {
    return run_evaluation(learner, loader, evaluator, which, heard);
  });
}

}  // namespace

Evaluation run_evaluation(Learner& learner, Loader& loader, Evaluator& evaluator, Weights which,
                          Requests& heard) {
  std::vector<Arrays> emitted;
  Evaluation found{run_pass(learner, loader, evaluator, which, heard,
                            [&](const Arrays& outputs) { emitted.push_back(outputs); })};
  if (emitted.empty()) return found;
  found.outputs = in_data_order(learner.devices().gather(in_data_order(emitted)));
  for (const auto& [name, metric] : learner.recipe().task.overall) {
    const bool is_sound = found.metrics.contains("loss") && std::isfinite(found.metrics["loss"]);
    if (const double value = is_sound ? metric(found.outputs) : NAN; !std::isnan(value))
      found.metrics.set(name, value);
  }
  return found;
}

Evaluation Learner::evaluate(Loader& loader, const StepFn& step) {
  Evaluator evaluator{step};
  return evaluate_with(*this, loader, evaluator);
}

Dict<double> Learner::validate(Loader& loader) {
  return evaluate_with(*this, loader, impl_->validator).metrics;
}

Arrays Learner::predict(Loader& loader) { return evaluate_with(*this, loader, impl_->predictor).outputs; }

Dict<double> Learner::evaluate_batches(Loader& loader, const StepFn& step,
                                       const std::function<void(const Arrays&)>& take) {
  Evaluator evaluator{step};
  return on_request(*this, [&](Weights which, Requests& heard) {
    return run_pass(*this, loader, evaluator, which, heard, take);
  });
}

std::function<Arrays()> evaluate_on_demand(const Learner& learner, Loader& loader, const StepFn& step) {
  loader.start(0);
  return [learner, &loader, evaluator = Evaluator{step}, number = int64_t{0}]() mutable {
    const HostBatch batch = loader.next().value();
    Learner::Impl& impl = impl_of(learner);
    Arrays outputs =
        to_host(impl.engine.stage_evaluation(evaluator, impl.best_weights(), batch, number++, std::nullopt)())
            .under(kEmitted);
    outputs.set("index", Array::of(batch.indices, {std::ssize(batch.indices)}));
    return outputs;
  };
}

}  // namespace sculler
