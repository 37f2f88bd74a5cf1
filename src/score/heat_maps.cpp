#include "train/heat_maps.h"

#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "image/picture.h"
#include "score/scoring.h"
#include "sculler/io/files.h"

namespace sculler {
namespace {

// A name from an archive or a label file may lead anywhere.
std::string within(const std::string& folder, const std::filesystem::path& name) {
  std::filesystem::path path = folder;
  for (const std::filesystem::path& part : name.relative_path()) path /= part == ".." ? "__" : part;
  return path;
}

}  // namespace

void write_heat_maps(const Devices& devices, const StoredModel& stored, const Scoring& scoring,
                     const Dataset& pictures, const std::string& folder) {
  stored.expect_classifier();
  if (stored.recipe.task.classes == Task::Classes::none)
    refuse("`heat_maps` show where a class was found, and {} has no classes; leave them out",
           stored.recipe.task.name);
  Recipe recipe = stored.recipe;
  recipe.tta = 0;
  Loader loader =
      scoring_loader(scoring, pictures, stored.card,
                     std::min(32, batch_for(scoring, stored.card, std::nullopt, devices)), devices);
  Learner(devices, recipe).evaluate_batches(loader, emit_heat_maps, [&](const Arrays& rows) {
    for (int64_t row = 0; const int64_t index : rows["index"].values<int64_t>()) {
      if (index >= 0) {
        const std::string stem = within(folder, pictures.name(index));
        store_text(stem + ".heat.jpg", encode_jpeg(picture_in_row(rows["overlay"], row)));
        store_text(stem + ".map.png", encode_png(picture_in_row(rows["map"], row)));
      }
      ++row;
    }
  });
  logging::info("The heat maps are in {}.", folder);
}

}  // namespace sculler
