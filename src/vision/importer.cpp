// Runs python/sculler/_importer, which the library carries within it.

#include "vision/importer.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/log.h"
#include "checkpoint/weights.h"
#include "cluster/handshake.h"
#include "cluster/process.h"
#include "io/bytes.h"
#include "io/file.h"
#include "models/families.h"
#include "vision/model_source.h"

namespace sculler {
namespace {

namespace fs = std::filesystem;

// The importer's exit statuses.
constexpr int kRefused = 2;
constexpr int kLacksPackages = 3;
constexpr int kUnknownName = 4;

const Dict<std::string>& importer_scripts() {
  static const Dict<std::string> scripts{
#include <importer.inc>
  };
  return scripts;
}

/// A new folder in the cache, which goes when this does.
class Scratch {
 public:
  Scratch() : path_(fs::path(private_cache_folder("imports")) / ("unfinished-" + cluster::random_secret())) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

bool is_function(Name source) { return source.find(':') != Name::npos; }

std::string request_for(const std::string& source, const ImportOptions& options, ImportedWeights weights) {
  nlohmann::json request{{"source", source},
                         {"global_pool", options.global_pool},
                         {"settings", nlohmann::json::object()},
                         {"weights", std::array{"none", "first", "published"}[static_cast<size_t>(weights)]},
                         {"seed", weights == ImportedWeights::none ? 0 : options.seed}};
  for (const auto& [name, value] : options.settings) request["settings"][name] = value;
  for (const auto& [name, value] : {std::pair{"num_classes", options.num_classes},
                                    {"channels", options.channels},
                                    {"height", options.height},
                                    {"width", options.width}}) {
    if (value) request[name] = *value;
  }
  return request.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

// Returns the model's folder.
fs::path run_importer(const std::string& source, const std::string& request, const Scratch& scratch) {
  const bool is_known = is_function(source) || importable_architectures().contains(architecture_of(source));
  if (is_known) logging::info("Importing {} from PyTorch.", source);
  for (const auto& [name, text] : importer_scripts())
    write_text(scratch.path() / "_importer" / (name + ".py"), text);
  // Without the working folder, where a file of the user's could hide one of PyTorch's.
  constexpr auto kStart =
      "import sys; sys.path = [sys.argv[1], *filter(None, sys.path)]; from _importer.command import main; "
      "main()";
  fs::path folder = scratch.path() / "model";
  cluster::Finished done{kLacksPackages, "PyTorch"};
  try {
    done = cluster::run_program({cluster::python(), "-c", kStart, scratch.path(), request, folder});
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::input) throw;
  }
  if (done.status == kUnknownName || (done.status == kLacksPackages && !is_known))
    refuse_unknown_model(source);
  if (done.status == kLacksPackages) {
    refuse(
        "importing {} needs {}, which {} lacks; run `pip install 'sculler[import]'`, or set SCULLER_PYTHON "
        "to a Python with PyTorch and timm. `sculler import` on another machine makes a folder that needs "
        "neither",
        source, done.output, cluster::python());
  }
  if (done.status == kRefused) refuse("{} cannot be imported: {}", source, done.output);
  if (done.status != 0) fail("importing {} ended with status {}; its log is above", source, done.status);
  return folder;
}

}  // namespace

Checkpoint import_from_timm(const std::string& name, const ImportOptions& options, ImportedWeights weights) {
  // The name may come from a file, which must not be able to name a function to run.
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) || Name("_.-").find(letter) != Name::npos;
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) refuse_unknown_model(name);

  const std::string request = request_for(name, options, weights);
  Arrays identity{{"request", array_of(request)}};
  for (const auto& [script, text] : importer_scripts()) identity.set(script, array_of(text));
  const fs::path kept = fs::path(private_cache_folder("imports")) / (name + "-" + digest_of(identity));
  if (!is_model_folder(kept)) {
    const Scratch scratch;
    std::error_code ignored;  // Another process may have been quicker.
    fs::rename(run_importer(name, request, scratch), kept, ignored);
  }
  return read_checkpoint(kept);
}

ImportOptions import_options_for(const Preprocessing& input, const ModelOptions& options) {
  return {.channels = input.channels,
          .height = input.height,
          .width = input.width,
          .global_pool = options.global_pool,
          .settings = options.settings};
}

Checkpoint import_model(const std::string& source, const ImportOptions& options) {
  if (is_on_the_hub(source) || source.starts_with("local-dir:"))
    refuse("{} holds weights; give it to `model` as it is, or import its architecture by name", source);
  const Scratch scratch;
  const ImportedWeights weights = options.pretrained ? ImportedWeights::published : ImportedWeights::first;
  Checkpoint imported = read_checkpoint(run_importer(source, request_for(source, options, weights), scratch));
  // Whatever the tracer would refuse is better said now, where PyTorch is.
  const ModelCard& card = *imported.card;
  ModelOptions whole = card.options;
  whole.num_classes = std::max<int64_t>(whole.num_classes, 1);
  at_place(source, [&] { outline_of(create_model(card.architecture, whole)); });
  return imported;
}

}  // namespace sculler
