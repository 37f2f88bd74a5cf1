#include "sculler/score/audit.h"

#include "base/errors.h"
#include "base/log.h"
#include "cli/commands/scoring.h"
#include "sculler/io/files.h"

namespace sculler::cli {
namespace {

Json findings_of(const Audit& audit) {
  Json json{{"wrong_labels", Json::array()},  {"duplicates", Json::array()}, {"outliers", Json::array()},
            {"samples", audit.pictures.size}, {"judged", audit.judged},      {"skipped", audit.skipped}};
  for (const Audit::Picture& wrong : audit.wrong_labels) {
    json["wrong_labels"].push_back({{"file", wrong.file},
                                    {"label", wrong.label},
                                    {"suggested", wrong.suggested},
                                    {"score", wrong.score}});
  }
  for (const std::vector<Audit::Picture>& copies : audit.duplicates) {
    Json& files = json["duplicates"].emplace_back(Json::array());
    for (const Audit::Picture& copy : copies) files.push_back(copy.file);
  }
  for (const Audit::Picture& outlier : audit.outliers)
    json["outliers"].push_back({{"file", outlier.file}, {"label", outlier.label}, {"score", outlier.score}});
  return json;
}

}  // namespace

Result audit(Call& call) {
  Flags& flags = call.flags;
  ScoringFlags scoring;
  scoring.stored.input.exif = true;
  std::string task;
  std::string output = "audit";
  declare_source(flags, scoring.data);
  flags.add_for([&](const std::string& name) { scoring.split = name; }, "--split", std::string(),
                "The split to look at [all of them]", {kCommon});
  flags.add("--num-samples", &scoring.num_samples, "Read only this many images of each, from all over it");
  flags.add("--task", &task, "How to read the labels, as in train [by their form]");
  flags.add("--output", &output, "Write this with .html and with .csv; no file is replaced", {kCommon});
  flags.positional("DATA", "--data-dir");
  flags.group("Model");
  flags.add("-m,--model", &scoring.stored.model,
            "Whose features judge: a name in timm, hf-hub:REPOSITORY or local-dir:FOLDER [resnet18]",
            {kCommon});
  flags.add("--checkpoint", &scoring.stored.checkpoint,
            "A model's folder or a file of weights [the published weights]");
  flags.add_for([](bool /*implied*/) {}, "--pretrained", false, "Implied when there is no --checkpoint");
  declare_input(flags, scoring.stored.input);
  scoring.device.declare(flags);
  flags.add("-b,--batch-size", &scoring.batch_size, "On each device [up to 256]");
  scoring.parse(flags);
  if (!scoring.data.is_named()) refuse("there is no data; give its folder after the command's name");
  if (scoring.stored.model.empty() && scoring.stored.checkpoint.empty()) scoring.stored.model = "resnet18";
  if (output.ends_with(".html") || output.ends_with(".csv")) output.resize(output.rfind('.'));
  if (output.empty() || output.ends_with('/')) output += "audit";
  if (Cluster::is_first()) expect_writable(output + ".html");

  const Devices devices = scoring.device.open();
  StoredModel model = load_model(scoring.stored, devices);
  model.recipe.compute = scoring.device.compute(fastest_safe_type(devices));
  const Audit found = audit_data(devices, model, scoring, task);
  if (devices.rank() != 0) return {};

  const Words files = write_audit(found, output);
  Result result{findings_of(found), ""};
  result.json["output"] = files;
  const auto across_splits = std::ranges::count_if(
      found.duplicates, [](const auto& copies) { return copies.front().split != copies.back().split; });
  result.text = logging::printable(
      fmt::format("Likely wrong labels: {} of the {} that could be checked\nSets of duplicates:  {}, of "
                  "which {} span splits\n"
                  "Outliers:            {} of {} pictures\nPage:  {}\nTable: {}\n",
                  found.wrong_labels.size(), found.judged, found.duplicates.size(), across_splits,
                  found.outliers.size(), found.pictures.size, files[0], files[1]));
  return result;
}

}  // namespace sculler::cli
