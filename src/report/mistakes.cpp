#include "report/mistakes.h"

#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "checkpoint/formats.h"
#include "data/loader.h"
#include "io/base64.h"
#include "train/heat_maps.h"

namespace sculler {
namespace {

constexpr int kMistakesVersion = 1;
constexpr size_t kWorstShown = 24;
constexpr int kThumbnailSide = 160;

}  // namespace

std::vector<std::string> thumbnails_of(const Dataset& samples, const Preprocessing& input) {
  if (samples.size == 0) return {};
  const Preprocessing whole{.height = kThumbnailSide,
                            .width = kThumbnailSide,
                            .crop_pct = 1,
                            .crop_mode = "border",
                            .mean = {1},
                            .std = {1},
                            .exif = input.exif,
                            .background = input.background,
                            .white_level = input.white_level};
  Loader loader(samples, {.layout = {.device_batch = 1}, .input = whole, .threads = 1});
  loader.start(0);
  std::vector<std::string> jpegs(samples.size);
  for (std::string& jpeg : jpegs) {
    const Array row = loader.next()->arrays["image"];
    jpeg = base64(
        encode_jpeg({DType::u8, {kThumbnailSide, kThumbnailSide, 3}, row.bytes().data(), nullptr}, 80));
  }
  return jpegs;
}

Review review_of(int epoch, Mistakes mistakes, const Dataset& dataset, const Preprocessing& input) {
  std::ranges::stable_sort(mistakes.wrong, std::greater(), &Mistakes::Picture::loss);
  mistakes.wrong.resize(std::min(mistakes.wrong.size(), kWorstShown));
  Review review{epoch, mistakes.classes, mistakes.confusion, mistakes.points};
  std::vector<int64_t> shown;
  for (const Mistakes::Picture& picture : mistakes.wrong) {
    shown.push_back(picture.index);
    review.worst.push_back(
        {dataset.name(picture.index), picture.truth, picture.predicted, picture.loss, "", "", picture.index});
  }
  const std::vector<std::string> jpegs = thumbnails_of(subset(dataset, shown), input);
  for (size_t i = 0; i < jpegs.size(); ++i) review.worst[i].jpeg = jpegs[i];
  return review;
}

void add_heat_maps(Review& review, const Learner& learner, const Arrays& weights, const Dataset& dataset) {
  constexpr int kAtOnce = 8;
  const Recipe& recipe = learner.recipe();
  // Always as many, so that one compiled program serves every run of a model.
  std::vector<int64_t> shown(ceil_div(review.worst.size(), kAtOnce) * kAtOnce, review.worst.at(0).index);
  std::ranges::transform(review.worst, shown.begin(), &Review::Picture::index);
  Learner viewer(learner.devices(),
                 {.model = recipe.model, .weights = weights, .task = recipe.task, .compute = recipe.compute});
  Loader loader =
      viewer.evaluation_loader(subset(dataset, shown), ceil_div(kAtOnce, learner.devices().replicas()));
  viewer.evaluate_batches(loader, emit_heat_maps, [&](const Arrays& rows) {
    for (int64_t row = 0; const int64_t place : rows["index"].values<int64_t>()) {
      if (place >= 0 && place < std::ssize(review.worst))
        review.worst[place].heat_map = base64(encode_jpeg(picture_in_row(rows["overlay"], row), 70));
      ++row;
    }
  });
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Review::Picture, name, truth, predicted, loss, jpeg, heat_map)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Review, epoch, classes, confusion, points, worst)

std::string to_mistakes_json(const Review& review) {
  nlohmann::json saved = review;
  saved["version"] = kMistakesVersion;
  return saved.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Review parse_mistakes_json(Name text) try {
  nlohmann::json saved = nlohmann::json::parse(text);
  expect_known_version(saved.at("version"), kMistakesVersion);
  for (nlohmann::json& picture : saved.at("worst")) picture.emplace("heat_map", "");  // It is optional.
  Review review = saved;
  for (const auto& [pair, count] : review.confusion) {
    if (std::min(pair.first, pair.second) < 0 ||
        std::max(pair.first, pair.second) >= std::ssize(review.classes))
      refuse("it counts a class that it does not name; remove it");
  }
  return review;
} catch (const nlohmann::json::exception& error) {
  refuse("it is damaged ({}); remove it", error.what());
}

}  // namespace sculler
