// A small network that reads a line of text: convolutions, a bidirectional LSTM, and a class for every four
// columns.

#include "base/errors.h"
#include "models/families.h"
#include "models/parts.h"
#include "sculler/nn/recurrent.h"

namespace sculler::crnn {
namespace {

constexpr std::array kChannels{32, 64, 96, 96};
constexpr int64_t kHiddenUnits = 96;

Tensor forward(Scope s, Tensor x, const ModelOptions& options) {
  if (options.drop_path != 0) refuse("crnn has no residual branches to drop; leave out `drop_path`");
  for (int i = 0; i < std::ssize(kChannels); ++i) {
    const Scope stage = s / "stages" / i;
    x = relu(batch_norm(stage / "bn", conv2d(stage / "conv", x, kChannels[i], {.stride = i < 2 ? 2 : 1})));
    // Later stages halve the height alone.
    if (i >= 2 && x.dim(1) % 2 == 0) x = amax(reshape(x, {x.dim(0), -1, 2, x.dim(2), x.dim(3)}), {2});
  }
  const Tensor columns = reshape(transpose(x, {0, 2, 3, 1}), {x.dim(0), x.dim(2), -1});
  const Tensor read = lstm(s / "lstm", columns, kHiddenUnits, {.bidirectional = true});
  // With the usual small weights, so little gradient gets back that CTC may give only blanks for epochs.
  return classify(s / "fc", dropout(s / "dropout", read, options.drop_rate), options, {normal_init(0.16)});
}

}  // namespace

Dict<Architecture> family() {
  const ModelInfo info{.input = {.height = 32,
                                 .width = 256,
                                 .channels = 1,
                                 .crop_pct = 1,
                                 .crop_mode = "border",
                                 .mean = {0.5},
                                 .std = {0.5}},
                       .first_conv = "stages.0.conv",
                       .classifier = "fc",
                       .groups = {{"stages."}, {"lstm."}, {"fc."}},
                       .reads_text = true};
  return {{"crnn", {.forward = forward, .info = info, .poolings = {"none"}}}};
}

}  // namespace sculler::crnn
