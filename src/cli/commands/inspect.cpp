#include <filesystem>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/commands/training.h"
#include "data/data.h"
#include "data/preview.h"
#include "sculler/io/files.h"

namespace sculler::cli {
namespace {

// Each sample's stem. Where classes have files of one name, the later ones get their number too.
std::vector<std::string> unique_stems(const Dataset& dataset) {
  std::vector<std::string> stems;
  std::set<std::string> taken;
  for (int64_t i = 0; i < dataset.size; ++i) {
    std::string stem = std::filesystem::path(dataset.name(i)).stem();
    while (!taken.insert(stem).second) stem += fmt::format("-{}", i);
    stems.push_back(stem);
  }
  return stems;
}

std::vector<int64_t> count_by_class(const Dataset& dataset, size_t classes, const std::vector<BadFile>& bad) {
  std::set<std::string> skipped;
  for (const BadFile& file : bad) skipped.insert(file.file);
  std::vector<int64_t> counts(classes);
  for (int64_t i = 0; i < dataset.size; ++i) {
    if (skipped.contains(dataset.name(i))) continue;
    for (const int32_t label : labels_of(dataset, i)) ++counts[label];
  }
  return counts;
}

// Such a picture has a text in place of a class.
void describe_texts(const std::string& name, const Dataset& dataset, int64_t good, Result& result) {
  const Words alphabet = alphabet_of(dataset);
  const Words characters(alphabet.begin() + 1, alphabet.end());
  result.json["splits"][name]["characters"] = characters;
  result.text += fmt::format("{}: {} images with texts such as '{}', of {} characters: {}\n", name, good,
                             dataset.text(0), characters.size(), abridged(characters, 100));
}

void describe_numbers(const std::string& name, const Dataset& dataset, const Words& columns, Result& result) {
  result.text += fmt::format("{}: {} images", name, result.json["splits"][name]["samples"].get<int64_t>());
  for (size_t column = 0; column < columns.size(); ++column) {
    std::vector<double> values(dataset.size);
    for (int64_t i = 0; i < dataset.size; ++i) values[i] = dataset.values(i)[column];
    const auto [least, most] = std::ranges::minmax(values);
    result.json["splits"][name]["ranges"][columns[column]] = {least, most};
    result.text += fmt::format(", {} from {} to {}", columns[column], least, most);
  }
  result.text += "\n";
}

void describe_left_out(const std::vector<BadFile>& left_out, Result& result) {
  constexpr size_t kShown = 50;
  if (!left_out.empty()) result.text += fmt::format("{} left out:\n", left_out.size());
  result.json["left_out"] = Json::array();
  for (const BadFile& file : left_out) {
    result.json["left_out"].push_back({{"file", file.file}, {"reason", logging::spelled(file.reason)}});
    if (result.json["left_out"].size() <= kShown)
      result.text += fmt::format("  {}: {}\n", file.file, logging::spelled(file.reason));
  }
  if (left_out.size() > kShown) result.text += "  and more, which --json lists\n";
}

Result describe_data(const Data& data, int threads) {
  const Dataset first = data.splits.empty() ? Dataset() : data.splits.begin()->second;
  const bool has_no_classes = first.text || first.values;
  const Words classes = has_no_classes ? Words() : data.classes;
  Result result{
      {{"classes", classes}, {"splits", Json::object()}, {"skipped", Json::array()}},
      classes.empty() ? "" : fmt::format("{} classes: {}\n", classes.size(), abridged(classes, 20))};
  for (const Dict<Dataset>* splits : {&data.splits, &data.unlabelled}) {
    const bool is_labelled = splits == &data.splits;
    for (const auto& [name, dataset] : *splits) {
      const std::vector<BadFile> bad = find_bad_files(dataset, threads);
      const std::vector<int64_t> counts =
          has_no_classes ? std::vector<int64_t>() : count_by_class(dataset, classes.size(), bad);
      const int64_t good = dataset.size - std::ssize(bad);
      result.json["splits"][name] = {{"samples", good}, {"labelled", is_labelled}, {"per_class", counts}};
      if (!is_labelled) {
        result.text += fmt::format("{}: {} unlabelled images\n", name, good);
      } else if (dataset.text) {
        describe_texts(name, dataset, good, result);
      } else if (dataset.values) {
        describe_numbers(name, dataset, data.classes, result);
      } else if (!counts.empty()) {
        result.text += fmt::format("{}: {} images, {} to {} of a class\n", name, good,
                                   std::ranges::min(counts), std::ranges::max(counts));
      }
      for (const BadFile& file : bad) {
        result.json["skipped"].push_back({{"file", file.file}, {"reason", logging::spelled(file.reason)}});
        result.text += fmt::format("  skipped {}: {}\n", file.file, logging::spelled(file.reason));
      }
    }
  }
  describe_left_out(data.left_out, result);
  result.text = logging::printable(result.text);
  return result;
}

// A picture written there could replace a sample, or become one.
void expect_outside_data(const std::string& path, Name flag, const std::string& data) {
  namespace fs = std::filesystem;
  if (path.empty() || data.empty() || !fs::is_directory(data)) return;
  const fs::path from_data = fs::weakly_canonical(fs::absolute(path)).lexically_relative(fs::canonical(data));
  if (*from_data.begin() != "..")
    refuse("{} {} lies within the data; choose a place outside {}", flag, path, data);
}

// Writes what the model would see of each good sample.
void dump(const Dataset& dataset, LoaderOptions options, const std::string& folder) {
  options.training = false;
  options.max_bad_files = dataset.size;
  Loader loader(dataset, options);

  const std::vector<std::string> stems = unique_stems(dataset);
  const Preprocessing& input = options.input;
  loader.start(0);
  while (const auto batch = loader.next()) {
    parallel_for(std::ssize(batch->indices), options.threads, [&](int64_t row) {
      if (batch->indices[row] < 0) return;
      const Array pixels(DType::u8, {input.height, input.width, input.channels},
                         batch->arrays["image"].rows(row, 1).bytes().data(), nullptr);
      store_text(fmt::format("{}/{}.png", folder, stems[batch->indices[row]]), encode_png(pixels));
    });
  }
  logging::info("The pictures are in {}.", folder);
}

}  // namespace

Result inspect(Call& call) {
  Flags& flags = call.flags;
  std::string split;
  std::string dump_folder;
  std::string preview_file;
  flags.group("Inspecting", kCommon);
  flags.add("--dump", &dump_folder,
            "Write what the model would see of each picture into this folder, as PNG");
  flags.add("--preview", &preview_file, "Draw 32 of them with their labels into this PNG file");
  flags.add("--split", &split, "The split to dump or preview [the training split, which is augmented]");
  TrainFlags options;
  const Material material = open_run(call, options, Purpose::pictures).material;
  const Data& data = data_of(material);
  expect_outside_data(dump_folder, "--dump", options.data.data_dir);
  expect_outside_data(preview_file, "--preview", options.data.data_dir);

  if (split.empty()) split = options.splits.train_split;
  const auto chosen = [&] {
    return choose_pictures(data, split, flags.given("--split") ? "--split" : "--train-split");
  };
  if (flags.given("--split") || flags.given("--train-split")) chosen();

  Result result = describe_data(data, options.data.loading.threads());
  if (dump_folder.empty() && preview_file.empty()) return result;

  const Dataset shown = chosen();
  options.batch = {.batch_size = 1};
  options.sizes = {};
  LoaderOptions loading = set_up(call, options, with_pictures(material, options, shown), 1)
                              .loading(options.splits.trains_on(split));
  loading.layout = {.device_batch = 32};
  loading.cache_bytes = 0;
  loading.views = 1;
  if (!preview_file.empty()) {
    store_text(preview_file, encode_png(draw_preview(shown, data.classes, loading)));
    logging::info("The preview is in {}.", preview_file);
  }
  if (!dump_folder.empty()) dump(shown, loading, dump_folder);
  return result;
}

}  // namespace sculler::cli
