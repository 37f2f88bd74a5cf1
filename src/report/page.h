#pragma once

#include "report/mistakes.h"
#include "report/sink.h"

namespace sculler {

/// In an epoch's reading: the run's own choice so far, which need not be the highest score there has been.
/// Epoch -1 is the weights that it started from.
inline constexpr Name kBestEpoch = "best_epoch";
inline constexpr Name kBestMetric = "best_metric";

/// What a report shows of a run.
struct RunRecord {
  std::string name;
  nlohmann::ordered_json settings;  ///< An object of its flags.
  std::vector<Reading> epochs{};
  std::optional<Review> mistakes{};

  /// Nothing if no epoch has the metric that the run was ranked by.
  const Reading* best_epoch() const;
  std::string ranked_by() const;
};

/// The flags in an args.yaml, as an object.
nlohmann::ordered_json settings_in(const std::string& yaml);
nlohmann::ordered_json read_settings(const std::string& folder);

/// Adds what the run's folder holds to a record that has its name and its settings.
RunRecord read_run(const std::string& folder, RunRecord record);

/// A page up to its heading, with the styles and the rule against scripts.
std::string page_start(Name title);

/// One page of HTML that needs nothing else, and runs no script.
std::string report_page(const std::vector<RunRecord>& runs);

}  // namespace sculler
