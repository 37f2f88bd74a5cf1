#include "sculler/checkpoint/history.h"

#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/errors.h"
#include "checkpoint/formats.h"
#include "checkpoint/names.h"

namespace sculler {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kRunVersion = 2;

// JSON has no infinities.
Json json_of(const Dict<double>& numbers) {
  Json object = Json::object();
  for (const auto& [name, number] : numbers)
    object[name] = std::isfinite(number) ? Json(number) : Json(fmt::format("{}", number));
  return object;
}

Dict<double> numbers_in(const Json& object) {
  Dict<double> numbers;
  for (const auto& item : object.items()) {
    const Json& value = item.value();
    if (!value.is_object())
      numbers.set(item.key(), value.is_string() ? std::strtod(value.get<std::string>().c_str(), nullptr)
                                                : value.get<double>());
  }
  return numbers;
}

}  // namespace

void Tally::add(const Arrays& results) {
  for (const auto& [name, total] : results) {
    if (name.starts_with(kSum) || name.starts_with(kCount) || name == "samples")
      count(name, converted(total, DType::f64).values<double>()[0]);
  }
}

Dict<double> Tally::metrics() const {
  Dict<double> means;
  for (const auto& [name, total] : totals_.under(kSum)) {
    const double out_of = totals_[std::string(kCount) + name];
    means.set(name, out_of == 0 ? 0 : total / out_of);
  }
  if (totals_.contains("samples")) means.set("samples", totals_["samples"]);
  return means;
}

Dict<double> columns_of(const EpochRow& row) {
  Dict<double> columns;
  columns.merge(row.train, "train_");
  for (const auto& [name, value] : row.eval) {
    if (name != "samples") columns.set("eval_" + name, value);
  }
  columns.set("lr", row.lr);
  return columns;
}

bool higher_is_better(Name metric) {
  return metric.find("loss") == Name::npos && metric.find("err") == Name::npos && !metric.ends_with("cer") &&
         !metric.ends_with("mae") && !metric.ends_with("mse");
}

std::optional<double> Ranking::score(const EpochRow& row) const {
  const Dict<double> columns = columns_of(row);
  return columns.contains(column) && !std::isnan(columns[column]) ? std::optional(columns[column])
                                                                  : std::nullopt;
}

std::vector<EpochRow> Ranking::sorted(std::vector<EpochRow> rows) const {
  std::erase_if(rows, [&](const EpochRow& row) { return !score(row); });
  std::ranges::sort(rows, {}, [&](const EpochRow& row) {
    return std::tuple((is_rising ? -1 : 1) * *score(row), row.epoch == kStartEpoch, row.epoch);
  });
  return rows;
}

void expect_known_version(int version, int known) {
  if (version > known)
    refuse("it has format version {}, and this sculler reads up to {}; upgrade sculler", version, known);
}

void History::adopt_batch(int new_global_batch, int64_t updates_per_epoch) {
  if (global_batch > 0) next_update = next_update * global_batch / new_global_batch;
  next_update = std::min(next_update, updates_per_epoch);
  global_batch = new_global_batch;
}

std::vector<EpochRow> History::rivals() const {
  std::vector<EpochRow> rows = epochs;
  std::erase_if(rows, [&](const EpochRow& row) { return row.epoch < first_rival; });
  if (start) rows.push_back(*start);
  return rows;
}

const EpochRow* History::scored_row() const {
  if (!is_scored) return nullptr;
  return !epochs.empty() ? &epochs.back() : start ? &*start : nullptr;
}

std::string to_run_json(const History& history) {
  Json rows = Json::array();
  for (const EpochRow& row : history.epochs) {
    Json& saved = rows.emplace_back(json_of(columns_of({.train = row.train, .lr = row.lr})));
    saved["epoch"] = row.epoch;
    if (!row.eval.empty()) saved["eval"] = json_of(row.eval);
  }
  Json run{{"version", history.callbacks_are_by_type ? 1 : kRunVersion},
           {"next_epoch", history.next_epoch},
           {"next_update", history.next_update},
           {"epochs", rows},
           {"fit", history.fit},
           {"tally", json_of(history.tally.totals())},
           {"is_scored", history.is_scored},
           {"is_cancelled", history.is_cancelled},
           {"frozen_groups", history.frozen_groups},
           {"lr_factor", history.lr_factor},
           {"callbacks", json_of(history.callbacks)},
           {"global_batch", history.global_batch},
           {"devices", history.devices},
           {"checkpoints", history.checkpoints},
           {"average_is_worse", history.average_is_worse},
           {"first_rival", history.first_rival},
           {"data", Json::object()}};
  if (history.start) run["start"] = json_of(history.start->eval);
  for (const auto& [name, digest] : history.data) run["data"][name] = digest;
  return run.dump(-1, ' ', false, Json::error_handler_t::replace);
}

History parse_run_json(const std::string& text) try {
  const Json run = Json::parse(text);
  expect_known_version(run.at("version"), kRunVersion);
  History history{.fit = run.at("fit"),
                  .next_epoch = run.at("next_epoch"),
                  .next_update = run.at("next_update"),
                  .tally = Tally(numbers_in(run.at("tally"))),
                  .is_scored = run.at("is_scored"),
                  .is_cancelled = run.at("is_cancelled"),
                  .frozen_groups = run.at("frozen_groups"),
                  .lr_factor = run.at("lr_factor"),
                  .callbacks = numbers_in(run.at("callbacks")),
                  .callbacks_are_by_type = run["version"] == 1,
                  .global_batch = run.at("global_batch"),
                  .devices = run.at("devices"),
                  .checkpoints = run.at("checkpoints"),
                  .average_is_worse = run.value("average_is_worse", false),
                  .first_rival = run.value("first_rival", 0)};
  const Json data = run.value("data", Json::object());
  for (const auto& item : data.items()) history.data.set(item.key(), item.value());
  if (run.contains("start")) history.start = EpochRow{.epoch = kStartEpoch, .eval = numbers_in(run["start"])};
  for (const Json& saved : run.at("epochs")) {
    history.epochs.push_back({saved.at("epoch"), numbers_in(saved).under("train_"),
                              numbers_in(saved.value("eval", Json::object())), saved.at("lr")});
  }
  return history;
} catch (const Json::exception& error) {
  refuse("its record of the run is damaged ({}); use an earlier checkpoint", error.what());
}

}  // namespace sculler
