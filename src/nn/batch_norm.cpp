#include "graph/primitives.h"
#include "nn/functional.h"
#include "sculler/graph/collectives.h"
#include "sculler/nn/layers.h"

namespace sculler {
namespace {

using graph::Moments;
using graph::Statistics;

// A normalised batch, its moments, and the number of values behind each.
struct Normalized {
  Tensor output;
  Moments moments;
  Tensor count;
};

Tensor normalize_by(const Tensor& x, const Moments& moments, const Affine& affine, Statistics statistics) {
  const Tensor inverse_deviation = rsqrt(moments.variance + affine.eps);
  return graph::normalize(x, moments.mean, affine.weight * inverse_deviation, affine.bias, inverse_deviation,
                          statistics);
}

Normalized by_whole_batch(const Tensor& x, const Affine& affine, bool synced) {
  const Statistics statistics = synced ? Statistics::global_batch : Statistics::device_batch;
  const Moments moments = graph::batch_moments(x, statistics);
  const int64_t count = element_count(x.dims()) / x.dim(-1) * (synced ? replica_count() : 1);
  if (count == 1) {
    graph::reject(
        "batch_norm", {x},
        "one value for each channel cannot be normalised; use a larger batch or input, or `sync_batch_norm`");
  }
  return {normalize_by(x, moments, affine, statistics), moments, full({}, count)};
}

// A padded batch is rare and small, so its moments are ordinary operations, which `grad` goes through.
Normalized by_masked_batch(const Tensor& x, const Tensor& mask, const Affine& affine, bool synced) {
  Dims per_row(x.rank(), 1);
  per_row[0] = x.dim(0);
  const Tensor is_real = reshape(mask, per_row) > 0;
  const auto total = [&](const Tensor& values) {
    const Tensor own = sum(where(is_real, values, 0), graph::axes_except(x.rank() - 1));
    return synced ? all_reduce(own, Reduce::sum) : own;
  };
  const Tensor wide = cast(x, DType::f32);
  const Tensor count = maximum(total(full(x.dims(), 1)), 1);
  const Tensor mean = total(wide) / count;
  const Moments moments{mean, total((wide - mean) * (wide - mean)) / count};
  return {normalize_by(x, moments, affine, Statistics::given), moments, count};
}

}  // namespace

Tensor normalize_by_running(const Tensor& x, const Affine& affine, const Moments& running) {
  return normalize_by(x, running, affine, Statistics::given);
}

std::pair<Tensor, Moments> normalize_by_batch(const Pass& pass, const Tensor& x, const Affine& affine,
                                              const Moments& running, double momentum) {
  const Normalized batch = pass.mask.empty() ? by_whole_batch(x, affine, pass.sync_batch_norm)
                                             : by_masked_batch(x, pass.mask, affine, pass.sync_batch_norm);
  const Tensor unbiased = batch.moments.variance * (batch.count / maximum(batch.count - 1, 1));
  return {batch.output,
          {running.mean + momentum * (batch.moments.mean - running.mean),
           running.variance + momentum * (unbiased - running.variance)}};
}

Tensor batch_norm(Scope s, Tensor x, const Norm& options) {
  const graph::InLayer layer(s.path());
  const Dims channels{x.dim(-1)};
  const Affine affine{s.param("weight", channels, constant(options.init_scale)),
                      s.param("bias", channels, constant(0)), options.eps};
  const Moments running{s.state("running_mean", channels, constant(0)),
                        s.state("running_var", channels, constant(1))};
  const Tensor batches = s.state("num_batches_tracked", {}, constant(0), DType::i32);
  if (!s.training() || s.pass().freeze_batch_norm) return normalize_by_running(x, affine, running);

  const auto [output, next] = normalize_by_batch(s.pass(), x, affine, running, options.momentum);
  s.update("running_mean", next.mean);
  s.update("running_var", next.variance);
  s.update("num_batches_tracked", batches + 1);
  return output;
}

}  // namespace sculler
