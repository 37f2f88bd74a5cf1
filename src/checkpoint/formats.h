#pragma once

#include "io/safetensors.h"
#include "sculler/checkpoint/checkpoint.h"

namespace sculler {

std::string to_run_json(const History& history);
History parse_run_json(const std::string& text);

std::string to_config_json(const ModelCard& card);

/// It is called only for a model that is imported.
using GraphReader = std::function<std::shared_ptr<const ModelGraph>()>;
ModelCard parse_config_json(const std::string& text, const GraphReader& read_graph);

/// Without the further names that an imported module has for its tied weights.
Checkpoint without_ties(Checkpoint checkpoint, const ModelOptions& options);

// The state as tensors, and the rest as metadata.
TensorFile to_tensor_file(const Checkpoint& checkpoint);
Checkpoint from_tensor_file(const TensorFile& file);

/// As read_checkpoint, for one file's bytes.
Checkpoint parse_checkpoint(const Blob& file);

/// Reads a repository of the Hugging Face hub, such as "timm/resnet18.a1_in1k". `check` may refuse its card
/// before the weights are fetched.
Checkpoint fetch_checkpoint(const std::string& repository,
                            const std::function<void(const ModelCard&)>& check);

/// Its card alone.
ModelCard fetch_card(const std::string& repository);

/// Refuses a format that is newer than `known`.
void expect_known_version(int version, int known);

}  // namespace sculler
