#include "sculler/checkpoint/checkpoint.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/errors.h"
#include "checkpoint/adapters.h"
#include "checkpoint/formats.h"
#include "checkpoint/names.h"
#include "checkpoint/timm_checkpoint.h"
#include "checkpoint/transformers_config.h"
#include "checkpoint/transformers_weights.h"
#include "checkpoint/weights.h"
#include "imported/model_graph.h"
#include "io/hub.h"
#include "io/storage.h"
#include "io/unicode.h"
#include "sculler/io/files.h"

namespace sculler {
namespace {

namespace fs = std::filesystem;

constexpr std::array kWeightFiles{"model.safetensors", "pytorch_model.bin"};
constexpr const char* kGraphFile = "graph.sculler";  // timm would take a .safetensors for weights.
constexpr const char* kGraphKey = "sculler.graph";
constexpr const char* kChecksumKey = "sculler.checksum";
constexpr const char* kSeenKey = "sculler.seen";

std::string checksum_of(const TensorFile& file) {
  Arrays all = file.tensors;
  for (const char* key : {"sculler.config", "sculler.run", "sculler.args"}) {
    // As the file has it, where bytes that are not UTF-8 are replaced.
    all.set(key, array_of(nlohmann::json(file.metadata[key])
                              .dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)));
  }
  if (file.metadata.contains(kSeenKey)) all.set(kSeenKey, array_of(file.metadata[kSeenKey]));
  return digest_of(all);
}

Checkpoint run_checkpoint(const TensorFile& file) {
  parse_run_json(file.metadata["sculler.run"]);  // A newer version may sum otherwise, and is named as that.
  if (!file.metadata.contains(kChecksumKey) || file.metadata[kChecksumKey] != checksum_of(file))
    refuse("it is damaged: its checksum does not match; use an earlier checkpoint");
  return from_tensor_file(file);
}

// Past the cache of remote data, since a checkpoint is read once and is often replaced.
Blob whole_file(const std::string& location) {
  if (!is_remote(location)) return Storage().open(location);
  const std::optional<Array> contents = Storage().fetch(location);
  if (!contents) refuse("there is no file {}", shown_location(location));
  return blob_of(shown_location(location), *contents);
}

std::string text_at(const std::string& location) {
  const Array text = whole_file(location).read_all();
  return at_place(location, [&] { return std::string(utf8_text(text.bytes())); });
}

struct FolderCard {
  ModelCard card{};
  bool is_of_transformers = false;
};

// `locate` gives the location of a file of the model's.
FolderCard read_card(const std::string& source,
                     const std::function<std::string(const std::string&)>& locate) {
  const std::string config = locate("config.json");
  const std::string text = text_at(config);
  const auto read_graph = [&] {
    const Array file = whole_file(locate(kGraphFile)).read_all();
    return at_place(kGraphFile, [&] { return parse_model_graph(file); });
  };
  if (!is_transformers_config(text))
    return {at_place(config, [&] { return parse_config_json(text, read_graph); })};
  const auto read = [&](const std::string& file) { return text_at(locate(file)); };
  return {at_place(source, [&] { return read_transformers_card(read); }), true};
}

Checkpoint with_card(const std::string& source, const std::string& weights, const FolderCard& found) {
  Checkpoint checkpoint = parse_checkpoint(whole_file(weights));
  checkpoint.source = source;
  checkpoint.card = found.card;
  if (!found.is_of_transformers) return without_ties(checkpoint, found.card.options);
  return at_place(source, [&] { return with_timm_names(checkpoint); });
}

Checkpoint with_card_beside(const std::string& source, const fs::path& weights) {
  const auto beside = [&](const std::string& file) { return (weights.parent_path() / file).string(); };
  return with_card(source, weights, read_card(source, beside));
}

}  // namespace

Arrays Checkpoint::weights() const { return with_adapters_merged(state.under(kModel)); }

bool Checkpoint::has_average() const { return !state.under(kEma).empty(); }

Arrays Checkpoint::average() const {
  return has_average() ? with_adapters_merged(state.under(kEma).without(kEmaUpdates)) : weights();
}

Checkpoint Checkpoint::without_optimizer() const {
  Checkpoint rest = *this;
  rest.state = state.without(kOptimizer);
  return rest;
}

Arrays Checkpoint::scored_weights() const {
  return history && history->average_is_worse ? weights() : average();
}

Checkpoint without_ties(Checkpoint checkpoint, const ModelOptions& options) {
  if (!options.graph) return checkpoint;
  for (const auto& [name, array] : std::exchange(checkpoint.state, {})) {
    if (!options.graph->tied.contains(name.substr(name.find('.') + 1))) checkpoint.state.set(name, array);
  }
  return checkpoint;
}

Checkpoint parse_checkpoint(const Blob& file) {
  Checkpoint checkpoint = at_place(file.name, [&] {
    if (TorchFile::is_one(file)) return read_timm_checkpoint(file);
    const TensorFile parsed = parse_safetensors(file.read_all().bytes());
    if (parsed.metadata.contains("sculler.run")) return run_checkpoint(parsed);
    Checkpoint plain;
    if (parsed.metadata.contains(kSeenKey)) plain.seen = SeenPictures(parsed.metadata[kSeenKey]);
    plain.state.merge(without_wrappers(parsed.tensors), kModel);
    return plain;
  });
  checkpoint.source = file.name;
  return checkpoint;
}

bool is_model_folder(const std::string& location) {
  return (!is_remote(location) || is_bucket(location)) &&
         Storage().has_file(fs::path(location) / "config.json");
}

Checkpoint read_checkpoint(const std::string& location) {
  const fs::path path = location;
  if (is_model_folder(location)) {
    const bool has_only_pickle =
        !Storage().has_file(path / kWeightFiles[0]) && Storage().has_file(path / kWeightFiles[1]);
    return with_card_beside(location, path / kWeightFiles[has_only_pickle]);
  }
  if (fs::is_directory(path)) {
    refuse("{} has no config.json; {}", location,
           fs::exists(path / "model_best") ? "name a model in it, such as " + (path / "model_best").string()
                                           : "name a model's folder, or a file of weights");
  }
  if (std::ranges::count(kWeightFiles, path.filename()) > 0 && is_model_folder(path.parent_path())) {
    return with_card_beside(location, path);
  }
  return parse_checkpoint(whole_file(location));
}

Checkpoint fetch_checkpoint(const std::string& repository,
                            const std::function<void(const ModelCard&)>& check) {
  FolderCard found;
  const HubModel model = hub_model(repository, [&](const std::string& pinned) {
    found = read_card(repository, std::bind_front(hub_file, pinned));
    check(found.card);
  });
  return with_card(repository, model.weights, found);
}

ModelCard fetch_card(const std::string& repository) {
  return read_card(repository, std::bind_front(hub_file, repository)).card;
}

TensorFile to_tensor_file(const Checkpoint& checkpoint) {
  TensorFile file{checkpoint.state, {{"sculler.args", checkpoint.arguments}}};
  if (checkpoint.card) file.metadata.set("sculler.config", to_config_json(*checkpoint.card));
  if (checkpoint.card && checkpoint.card->options.graph)
    file.tensors.set(kGraphKey, checkpoint.card->options.graph->file);
  if (checkpoint.history) file.metadata.set("sculler.run", to_run_json(*checkpoint.history));
  if (!checkpoint.seen.empty()) file.metadata.set(kSeenKey, checkpoint.seen.to_text());
  return file;
}

Checkpoint from_tensor_file(const TensorFile& file) {
  const Dict<std::string>& notes = file.metadata;
  Checkpoint checkpoint{.state = file.tensors.without(kGraphKey), .arguments = notes["sculler.args"]};
  const auto read_graph = [&] {
    return at_place("its graph", [&] { return parse_model_graph(file.tensors[kGraphKey]); });
  };
  if (notes.contains("sculler.config"))
    checkpoint.card = parse_config_json(notes["sculler.config"], read_graph);
  if (notes.contains("sculler.run")) checkpoint.history = parse_run_json(notes["sculler.run"]);
  if (notes.contains(kSeenKey)) checkpoint.seen = SeenPictures(notes[kSeenKey]);
  return checkpoint;
}

void write_checkpoint(const std::string& location, const Checkpoint& checkpoint) {
  TensorFile file = to_tensor_file(checkpoint);
  file.metadata.set(kChecksumKey, checksum_of(file));
  write_safetensors(location, file);
}

void write_model_folder(const std::string& folder, const Checkpoint& checkpoint) {
  TensorFile file{.metadata = {{"format", "pt"}}};
  if (!checkpoint.seen.empty()) file.metadata.set(kSeenKey, checkpoint.seen.to_text());
  for (const auto& [name, weight] : checkpoint.scored_weights()) {
    // PyTorch counts in 64 bits, which a TPU does not have.
    file.tensors.set(name, weight.dtype() == DType::i32 ? converted(weight, DType::i64) : weight);
  }
  if (const auto& graph = checkpoint.card.value().options.graph) {
    for (const auto& [name, first] : graph->tied) {
      if (file.tensors.contains(first)) file.tensors.set(name, file.tensors[first]);
    }
    Storage().store(fs::path(folder) / kGraphFile, {graph->file.bytes()});
  }
  write_safetensors(fs::path(folder) / kWeightFiles[0], file);
  store_text(fs::path(folder) / "config.json", to_config_json(checkpoint.card.value()));
}

}  // namespace sculler
