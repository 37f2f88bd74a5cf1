#pragma once

#include <unordered_set>

#include "sculler/checkpoint/history.h"
#include "sculler/checkpoint/model_card.h"

namespace sculler {

/// The pictures that weights have been trained on, as digests of their content (HostBatch::digests).
class SeenPictures {
 public:
  SeenPictures() = default;
  explicit SeenPictures(const std::string& text);  ///< From what `to_text` gave.

  /// These count from the next `settle` on.
  void note(std::span<const uint64_t> digests);

  /// Takes in what each host has noted. `gather` gives every host's value for this one's.
  void settle(const std::function<std::vector<uint64_t>(const std::vector<uint64_t>&)>& gather);

  bool empty() const { return sorted_.empty(); }
  bool contains(uint64_t digest) const { return std::ranges::binary_search(sorted_, digest); }

  /// Empty for more pictures than the header of a safetensors file has room for.
  std::string to_text() const;

 private:
  std::vector<uint64_t> sorted_;
  std::unordered_set<uint64_t> noted_;
};

/// A PyTorch optimizer's state, whose parameters have numbers and no names.
struct NumberedState {
  std::vector<Arrays> slots{};  ///< For each parameter, such as its "exp_avg".
  std::optional<int> steps{};
  bool has_groups = false;
};

/// Weights from a file, and whatever was stored with them.
struct Checkpoint {
  std::string source{};  ///< For messages.
  Arrays state{};        ///< Under "model.", "optimizer.", "ema.", "step." and "scaler.".
  std::optional<ModelCard> card{};
  std::optional<History> history{};
  std::string arguments{};  ///< The text of args.yaml.
  SeenPictures seen{};      ///< Empty where they are not known.

  // Only from timm's checkpoints.
  std::string model_name{};
  std::optional<NumberedState> numbered_state{};
  Dict<std::string> settings{};  ///< What it records of its run, by timm's names for the flags: "img_size".

  Arrays weights() const;  ///< With any changes of Recipe::lora added in.
  bool has_average() const;

  /// The moving average, or the weights where there is none.
  Arrays average() const;

  /// The weights that training scored: the average, if it kept one and that was no worse.
  Arrays scored_weights() const;

  Checkpoint without_optimizer() const;
};

/// Reads a run's checkpoint, a safetensors or PyTorch file, or a folder with config.json and one of those. It
/// may lie in a bucket.
Checkpoint read_checkpoint(const std::string& location);

/// Whether a location is a model's folder.
bool is_model_folder(const std::string& location);

/// All of a run's state as one file, with a checksum.
void write_checkpoint(const std::string& location, const Checkpoint& checkpoint);

/// Writes the card and the scored weights, as a folder that timm opens as `local-dir:`.
void write_model_folder(const std::string& folder, const Checkpoint& checkpoint);

}  // namespace sculler
