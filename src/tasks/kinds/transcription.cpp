// Training and scoring a model that reads text.

#include "sculler/graph/ops.h"
#include "sculler/nn/ctc.h"
#include "sculler/nn/loss.h"
#include "sculler/train/task.h"

namespace sculler {

Tensor transcript_loss(Tensor logits, const Batch& batch) {
  const Tensor& lengths = batch["text_length"];
  return ctc_loss(logits, {batch["text"], lengths}, {.zero_infinity = true}) /
         cast(maximum(lengths, 1), DType::f32);
}

void transcript_eval(Step& step, const Batch& batch) {
  const Tensor logits = step.forward(batch["image"]);
  step.record("loss", transcript_loss(logits, batch));
  step.record_ratio("cer", 100 * edit_distance(ctc_decode(logits), {batch["text"], batch["text_length"]}),
                    batch["text_length"]);
}

Task transcription_task(const Outputs& outputs) {
  constexpr int kUsualLength = 16;
  const auto reading = [](DataOptions& options) {
    options.transcripts = true;
    options.classes.clear();
    options.class_map.clear();
  };
  // A model that goes on keeps its characters, and gains the new ones.
  const auto measure = [known = outputs.names](const Dataset& train, const Outputs& /*of_data*/) {
    std::vector<std::string> alphabet = known;
    for (const std::string& character : alphabet_of(train)) {
      if (std::ranges::count(known, character) == 0) alphabet.push_back(character);
    }
    return Outputs{alphabet};
  };
  // The text of the likeliest character at each time, and that path's probability.
  const auto decode = [alphabet = outputs.names](const Prediction& path) {
    Prediction read{.outputs = {1}, .text = ""};
    int32_t previous = 0;
    for (size_t time = 0; time < path.indices.size(); ++time) {
      const int32_t character = path.indices[time];
      read.outputs[0] *= path.outputs[time];
      if (std::exchange(previous, character) != character && character != 0 &&
          character < std::ssize(alphabet))
        *read.text += alphabet[character];
    }
    return read;
  };
  return {
      .framing = Task::Framing::line,
      .reading = reading,
      .suits = [](const Dataset& dataset) { return static_cast<bool>(dataset.text); },
      .measure = measure,
      .with_fields = [outputs](const Dataset& dataset) { return with_text_fields(dataset, outputs.names); },
      .usual_fields = {{"text", Array::of(std::vector<int32_t>(kUsualLength, 1), {kUsualLength})},
                       {"text_length", Array::scalar(1)}},
      .loss = transcript_loss,
      .head_loss =
          [](Tensor logits, const Batch& batch) {
            return ctc_loss(logits, {batch["text"], batch["text_length"]}, {.zero_infinity = true});
          },
      .eval_step = transcript_eval,
      .metric = "cer",
      .activate = [](Tensor logits) { return exp(log_softmax(logits)); },
      .activation = "ctc",
      .kept = 1,
      .decode = decode};
}

}  // namespace sculler
