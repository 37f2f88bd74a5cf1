#pragma once

#include "sculler/score/score.h"

// What validating and predicting share.
namespace sculler {

using Words = std::vector<std::string>;

Dataset limited(const Dataset& dataset, const Scoring& scoring);

/// On each device: as asked, or else `usual`, or else one that suits the pictures' size.
int batch_for(const Scoring& scoring, const ModelCard& card, std::optional<int> usual,
              const Devices& devices);

Loader scoring_loader(const Scoring& scoring, const Dataset& dataset, const ModelCard& card, int batch,
                      const Devices& devices);

/// predict_with, for these pictures. Only those that cannot be read count as skipped.
Predictions predict_pictures(const Devices& devices, std::vector<StoredModel> members, const Scoring& scoring,
                             const PredictOptions& options, const Dataset& pictures);

/// For a picture NAME, writes NAME.heat.jpg and NAME.map.png in the folder. Each host writes its own
/// pictures'.
void write_heat_maps(const Devices& devices, const StoredModel& stored, const Scoring& scoring,
                     const Dataset& pictures, const std::string& folder);

/// "cat, dog".
std::string classes_text(const std::vector<int32_t>& labels, const Words& classes);

/// A sample's classes, numbers or text. Empty if it has none.
std::string label_text(const Dataset& dataset, int64_t index, const Words& classes);

/// Logs and returns how much of a split, or with none of all the data, is missing from a result. `unread`
/// pictures could not be read.
int64_t count_skipped(const Data& data, const std::string& split, int64_t unread);

}  // namespace sculler
