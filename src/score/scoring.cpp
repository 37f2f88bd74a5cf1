#include "score/scoring.h"

#include "base/errors.h"
#include "base/log.h"
#include "data/data.h"
#include "data/levels.h"
#include "train/loaders.h"

namespace sculler {

Dataset limited(const Dataset& dataset, const Scoring& scoring) {
  if (scoring.num_samples.value_or(1) < 1)
    refuse("`num_samples` is {}; it must be at least 1", *scoring.num_samples);
  return scoring.num_samples ? spread_samples(dataset, *scoring.num_samples) : dataset;
}

int batch_for(const Scoring& scoring, const ModelCard& card, std::optional<int> usual,
              const Devices& devices) {
  // A CPU gains nothing from more at once, and needs the memory for them.
  constexpr int64_t kPixelsOnACpu = int64_t{16} * 224 * 224;
  const int64_t fitting = kPixelsOnACpu / (int64_t{card.input.height} * card.input.width);
  const int suited =
      devices.platform() == "cpu" ? static_cast<int>(std::clamp<int64_t>(fitting, 1, 256)) : 256;
  return scoring.batch_size.value_or(usual.value_or(suited));
}

Loader scoring_loader(const Scoring& scoring, const Dataset& dataset, const ModelCard& card, int batch,
                      const Devices& devices) {
  if (devices.processes() > 1)
    Cluster(devices).expect_same(
        "their data", fmt::format("{} images with the digest {}", dataset.size, fingerprint(dataset)));
  LoaderOptions options = loader_options(scoring.data.loading, devices, card.input);
  options.max_bad_files = scoring.data.options.max_bad_files;
  if (!card.has_white_level)
    options.input.white_level = white_level_of(dataset, options.threads).value_or(card.input.white_level);
  return evaluation_loader_on(devices, dataset, options, batch);
}

std::string classes_text(const std::vector<int32_t>& labels, const Words& classes) {
  std::string text;
  for (const int32_t label : labels) (text += text.empty() ? "" : ", ") += classes.at(label);
  return text;
}

std::string label_text(const Dataset& dataset, int64_t index, const Words& classes) {
  return dataset.text     ? dataset.text(index)
         : dataset.values ? values_text(dataset.values(index))
                          : classes_text(labels_of(dataset, index), classes);
}

int64_t count_skipped(const Data& data, const std::string& split, int64_t unread) {
  const int64_t left_out = std::ranges::count_if(data.left_out, [&](const BadFile& file) {
    return split.empty() || file.split.empty() || file.split == split;
  });
  if (unread + left_out > 0) {
    logging::info(
        "Skipped {}: {} that cannot be read, and {} left out of the data. `sculler inspect` lists them.",
        unread + left_out, unread, left_out);
  }
  return unread + left_out;
}

}  // namespace sculler
