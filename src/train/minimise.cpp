#include "train/minimise.h"

#include <limits>

#include "sculler/graph/control.h"
#include "sculler/graph/gradient.h"
#include "sculler/graph/ops.h"

namespace sculler {
namespace {

constexpr int64_t kRememberedMoves = 8;

// The two-loop recursion. Each row of "moves" and "changes" is a step and what it did to the gradient, newest
// first, and "inverses" has one over their product, or 0.
Tensor newton_direction(const Tensors& state) {
  const auto row = [&](Name name, const Tensor& i) { return dynamic_slice(state[name], i, 1); };
  const Tensors back =
      loop(kRememberedMoves, {{"direction", -state["gradient"]}, {"shares", zeros_like(state["inverses"])}},
           [&](const Tensors& so_far, const Tensor& i) {
             const Tensor share = row("inverses", i) * sum(row("moves", i) * so_far["direction"]);
             return Tensors{{"direction", so_far["direction"] - share * row("changes", i)},
                            {"shares", dynamic_update(so_far["shares"], i, share)}};
           });
  return loop(kRememberedMoves, {{"direction", state["rate"] * back["direction"]}},
              [&](const Tensors& so_far, const Tensor& count) {
                const Tensor i = kRememberedMoves - 1 - count;
                const Tensor share = row("inverses", i) * sum(row("changes", i) * so_far["direction"]);
                const Tensor lacking = dynamic_slice(back["shares"], i, 1) - share;
                return Tensors{{"direction", so_far["direction"] + lacking * row("moves", i)}};
              })["direction"];
}

}  // namespace

Tensor minimised(const std::function<Tensor(const Tensor&)>& function, const Tensor& start,
                 const Tensor& evaluations, const Tensor& first_rate) {
  // In place of a line search, a step that gains nothing is learnt from, and the next is shorter.
  const auto attempt = [&](const Tensors& state, const Tensor& /*i*/) {
    const Tensor move = state["reach"] * newton_direction(state);
    const Tensor trial = state["at"] + move;
    const Tensor value = function(reshape(trial, start.dims()));
    const Tensor gradient = grad(value, trial);
    const Tensor change = gradient - state["gradient"];
    const Tensor curvature = sum(move * change);
    const Tensor gains = value < state["value"];
    const Tensor teaches = is_finite(curvature) & (curvature > 1e-15);
    const auto with_newest = [&](Name name, const Tensor& newest) {
      return concatenate({where(teaches, newest, 0), slice(state[name], 0, 0, kRememberedMoves - 1)}, 0);
    };
    return Tensors{{"at", where(gains, trial, state["at"])},
                   {"value", where(gains, value, state["value"])},
                   {"gradient", where(gains, gradient, state["gradient"])},
                   {"reach", where(gains, 1, state["reach"] / 4)},
                   {"rate", where(teaches, curvature / sum(change * change), state["rate"])},
                   {"moves", with_newest("moves", move)},
                   {"changes", with_newest("changes", change)},
                   {"inverses", with_newest("inverses", reshape(1 / curvature, {1}))}};
  };
  // With no gradient yet, the first attempt evaluates the start.
  const Tensor at = reshape(start, {1, -1});
  const Tensor memory = full({kRememberedMoves, at.dim(1)}, 0);
  const Tensors first{{"at", at},
                      {"value", full({}, std::numeric_limits<float>::max())},
                      {"gradient", zeros_like(at)},
                      {"reach", full({}, 1)},
                      {"rate", first_rate},
                      {"moves", memory},
                      {"changes", memory},
                      {"inverses", full({kRememberedMoves}, 0)}};
  return reshape(loop(evaluations, first, attempt)["at"], start.dims());
}

}  // namespace sculler
