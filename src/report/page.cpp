#include "report/page.h"

#include <cmath>
#include <ranges>
#include <set>

#include "base/errors.h"
#include "io/storage.h"
#include "report/chart.h"
#include "sculler/checkpoint/history.h"

namespace sculler {
namespace {

constexpr size_t kMostClassesInTable = 24;
constexpr size_t kPairsShown = 15;

constexpr Name kPageStart = R"html(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.4 system-ui, sans-serif; color: #222; background: white; max-width: 1480px; margin: 24px auto; padding: 0 16px }
h1 { font-size: 22px } h2 { font-size: 17px; margin: 28px 0 10px }
table { border-collapse: collapse } th, td { padding: 4px 10px; text-align: right; border-bottom: 1px solid #e6e6e6 }
.name, caption { text-align: left; overflow-wrap: anywhere } caption { color: #666; padding-bottom: 6px }
.row { display: flex; flex-wrap: wrap; gap: 12px 10px; align-items: flex-start } .row > table { margin-right: 40px }
figure { margin: 0; width: 160px; overflow-wrap: anywhere; font-size: 12px } figure img { display: block } small { color: #666 }
</style>
)html";

std::string cell(Name text, Name attributes = "") {
  return fmt::format("<td{}>{}</td>", attributes, escaped(text));
}
std::string name_cell(Name text) { return cell(text, " class='name'"); }

std::string shown_value(const Reading* reading, const std::string& name) {
  if (reading == nullptr || !reading->values.contains(name)) return "";
  return name == "images_per_second" ? fmt::format("{:.0f}", reading->values[name])
                                     : fmt::format("{:.4g}", reading->values[name]);
}

std::string title_of(const std::string& metric) {
  static const Dict<std::string> titles{{"lr", "learning rate"},
                                        {"mean_lr", "mean learning rate"},
                                        {"images_per_second", "images a second"},
                                        {"input_wait", "input wait, %"},
                                        {"top1", "top-1, %"},
                                        {"top5", "top-5, %"}};
  return titles.contains(metric) ? titles[metric] : metric;
}

std::string without_stage(const std::string& name) {
  return name.starts_with("train_") || name.starts_with("eval_") ? name.substr(name.find('_') + 1) : name;
}

// In the order in which they were recorded.
std::vector<std::string> columns_in(const std::vector<RunRecord>& runs) {
  Dict<double> all;
  for (const RunRecord& run : runs) {
    for (const Reading& epoch : run.epochs) all.merge(epoch.values);
  }
  std::vector<std::string> names = all.names();
  const bool has_few_classes = std::ranges::all_of(
      runs, [](const RunRecord& run) { return run.mistakes && run.mistakes->classes.size() <= 5; });
  // timm's "lr" is the rate after an epoch, at which nothing may have been trained.
  std::erase_if(names, [&](const std::string& name) {
    return name == kBestEpoch || name == kBestMetric || (name == "lr" && all.contains("mean_lr")) ||
           (has_few_classes && name.ends_with("top5"));
  });
  return names;
}

std::string summary_table(const std::vector<RunRecord>& runs) {
  const std::vector<std::string> columns = columns_in(runs);
  std::string html =
      "<table id='summary'><caption>The best epoch</caption><tr><th class='name'>run<th "
      "class='name'>model<th>epoch";
  for (const std::string& column : columns) html += "<th>" + escaped(title_of(column));
  for (const RunRecord& run : runs) {
    const Reading* best = run.best_epoch();
    html += "<tr>" + name_cell(run.name) + name_cell(run.settings.value("model", "")) +
            cell(best == nullptr ? "" : std::to_string(best->epoch));
    for (const std::string& column : columns) html += cell(shown_value(best, column));
  }
  return html + "</table>";
}

// A run has a colour, and training is dashed.
std::string curves(const std::vector<RunRecord>& runs) {
  Dict<Chart> charts;
  for (const std::string& column : columns_in(runs)) {
    const std::string metric = without_stage(column);
    const bool is_training = column.starts_with("train_");
    Chart chart = charts.contains(metric) ? charts[metric] : Chart{title_of(metric), "epoch"};
    for (const RunRecord& run : runs) {
      const std::string stage = metric == column ? "" : is_training ? "training" : "validation";
      Series& series = chart.series.emplace_back(Series{runs.size() == 1 ? stage : run.name + " " + stage,
                                                        {},
                                                        static_cast<int>(&run - runs.data()),
                                                        is_training});
      for (const Reading& epoch : run.epochs) {
        if (epoch.values.contains(column)) series.points.emplace_back(epoch.epoch, epoch.values[column]);
      }
    }
    charts.set(metric, chart);
  }
  std::string html = "<h2>Curves</h2><div class='row'>";
  for (const auto& [metric, chart] : charts) html += draw_chart(chart);
  return html + "</div>";
}

std::vector<int64_t> class_sizes(const Review& mistakes) {
  std::vector<int64_t> sizes(mistakes.classes.size());
  for (const auto& [pair, count] : mistakes.confusion) sizes[pair.first] += count;
  return sizes;
}

// Blue where it is right, and red where it is wrong.
std::string shade(std::pair<int, int> pair, double strength) {
  return fmt::format("rgba({},{:.2f})", pair.first == pair.second ? "0,114,178" : "213,60,0", strength);
}

std::string confusion_table(const Review& mistakes) {
  const std::vector<int64_t> sizes = class_sizes(mistakes);
  std::string html =
      "<table class='confusion'><caption>Rows are true classes, and columns predicted ones</caption><tr><th>";
  for (const std::string& name : mistakes.classes) html += "<th>" + escaped(name);
  html += "<th>recall, %";
  for (int truth = 0; truth < std::ssize(sizes); ++truth) {
    const auto count_of = [&](int predicted) {
      return mistakes.confusion.contains({truth, predicted}) ? mistakes.confusion.at({truth, predicted}) : 0;
    };
    html += "<tr><th class='name'>" + escaped(mistakes.classes[truth]);
    for (int predicted = 0; predicted < std::ssize(sizes); ++predicted) {
      const double share = static_cast<double>(count_of(predicted)) / std::max<int64_t>(sizes[truth], 1);
      html += cell(std::to_string(count_of(predicted)),
                   fmt::format(" style='background:{}'", shade({truth, predicted}, 0.55 * std::sqrt(share))));
    }
    html += cell(sizes[truth] == 0 ? "" : fmt::format("{:.1f}", 100.0 * count_of(truth) / sizes[truth]));
  }
  return html + "</table>";
}

// A dot for each pair that occurs, which for a thousand classes is few of the million.
std::string confusion_picture(const Review& mistakes) {
  constexpr double kPixels = 600;
  const std::vector<int64_t> sizes = class_sizes(mistakes);
  const double dot = std::max(1.0, 2 * sizes.size() / kPixels);
  std::string html = fmt::format(
      "<div><small>{1} classes: true ones from the top, and predicted ones from the left</small><br><svg "
      "class='confusion' width='{0}' height='{0}' viewBox='0 0 {1} {1}' style='border:1px solid #ccc'>",
      kPixels, sizes.size());
  for (const auto& [pair, count] : mistakes.confusion) {
    html +=
        fmt::format("<rect x='{0}' y='{1}' width='{2:.1f}' height='{2:.1f}' fill='{3}'/>", pair.second,
                    pair.first, dot, shade(pair, 0.25 + 0.75 * std::sqrt(1.0 * count / sizes[pair.first])));
  }
  return html + "</svg></div>";
}

std::string confused_pairs(const Review& mistakes) {
  std::vector<std::pair<std::pair<int, int>, int64_t>> pairs(mistakes.confusion.begin(),
                                                             mistakes.confusion.end());
  std::erase_if(pairs, [](const auto& entry) { return entry.first.first == entry.first.second; });
  if (pairs.empty()) return "";
  std::ranges::stable_sort(pairs, std::greater(), [](const auto& entry) { return entry.second; });
  pairs.resize(std::min(pairs.size(), kPairsShown));
  std::string html =
      "<table class='pairs'><caption>The commonest mistakes</caption><tr><th class='name'>true<th "
      "class='name'>predicted<th>pictures";
  for (const auto& [pair, count] : pairs)
    html += "<tr>" + name_cell(mistakes.classes[pair.first]) + name_cell(mistakes.classes[pair.second]) +
            cell(std::to_string(count));
  return html + "</table>";
}

std::string mistakes_section(const Review& mistakes, const std::string& whose) {
  std::string html;
  if (!mistakes.confusion.empty()) {
    html += fmt::format("<h2>Confusion{} at epoch {}</h2><div class='row'>{}{}</div>", whose, mistakes.epoch,
                        mistakes.classes.size() > kMostClassesInTable ? confusion_picture(mistakes)
                                                                      : confusion_table(mistakes),
                        confused_pairs(mistakes));
  }
  if (!mistakes.points.empty()) {
    html +=
        fmt::format("<h2>Predicted against true{} at epoch {}</h2><div class='row'>", whose, mistakes.epoch);
    for (const auto& [name, points] : mistakes.points) {
      const auto [least, most] = std::ranges::minmax(points | std::views::keys);
      html += draw_chart({"predicted " + name,
                          "true " + name,
                          {{.name = "", .points = points, .is_joined = false},
                           {"exact", {{least, least}, {most, most}}, 1, true}}});
    }
    html += "</div>";
  }
  html += fmt::format("<h2>Worst mistakes{}</h2><div class='row'>", whose);
  for (const Review::Picture& picture : mistakes.worst) {
    const std::string heat_map =
        picture.heat_map.empty()
            ? ""
            : fmt::format(
                  "<img alt='Where the model found that class' width='160' src='data:image/jpeg;base64,{}'>",
                  escaped(picture.heat_map));
    html += fmt::format(
        "<figure><img alt='' src='data:image/jpeg;base64,{}'>{}<figcaption><b>{}</b>, taken for "
        "{}<br><small>{}, loss {:.2f}</small></figcaption></figure>",
        escaped(picture.jpeg), heat_map, escaped(picture.truth), escaped(picture.predicted),
        escaped(picture.name), picture.loss);
  }
  return html + (mistakes.worst.empty() ? "There were none.</div>" : "</div>");
}

// All of one run's, or those in which several differ.
std::string settings_table(const std::vector<RunRecord>& runs) {
  std::set<std::string> keys;
  std::string html = "<table id='settings'><tr><th class='name'>flag";
  for (const RunRecord& run : runs) {
    html += "<th class='name'>" + escaped(run.name);
    for (const auto& item : run.settings.items()) keys.insert(item.key());
  }
  for (const std::string& key : keys) {
    std::vector<std::string> values;
    for (const RunRecord& run : runs) {
      const auto value = run.settings.value(key, nlohmann::ordered_json());
      values.push_back(value.is_null() ? ""
                       : value.is_string()
                           ? value.get<std::string>()
                           : value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    }
    if (runs.size() == 1 ? values[0].empty() : std::ranges::count(values, values[0]) == std::ssize(values))
      continue;
    html += "<tr>" + name_cell(key);
    for (const std::string& value : values) html += name_cell(value);
  }
  return runs.size() == 1
             ? "<h2>Flags</h2><details><summary>args.yaml</summary>" + html + "</table></details>"
             : "<h2>Flags that differ</h2>" + html + "</table>";
}

}  // namespace

std::string RunRecord::ranked_by() const {
  const std::string column = "eval_" + settings.value("eval_metric", "top1");
  return std::ranges::any_of(epochs, [&](const Reading& epoch) { return epoch.values.contains(column); })
             ? column
             : "train_loss";
}

const Reading* RunRecord::best_epoch() const {
  const std::string column = ranked_by();
  if (!epochs.empty() && epochs.back().values.contains(kBestEpoch)) {
    const auto chosen = std::ranges::find_if(
        epochs, [&](const Reading& epoch) { return epoch.epoch == epochs.back().values[kBestEpoch]; });
    if (chosen != epochs.end() && chosen->values.contains(column)) return &*chosen;
  }
  const double sign = higher_is_better(column) ? 1 : -1;
  const Reading* best = nullptr;
  for (const Reading& epoch : epochs) {
    if (epoch.values.contains(column) &&
        (best == nullptr || sign * epoch.values[column] > sign * best->values[column]))
      best = &epoch;
  }
  return best;
}

RunRecord read_run(const std::string& folder, RunRecord record) {
  if (const std::optional<Array> lines = Storage().fetch(folder + std::string(kMetricsFile)))
    record.epochs = epochs_in(text_of(lines->bytes()));
  const Dict<double> last = record.epochs.empty() ? Dict<double>() : record.epochs.back().values;
  if (last.contains(kBestEpoch) && last.contains(kBestMetric) && last[kBestEpoch] < 0) {
    const Reading start{
        .is_of_epoch = true, .epoch = -1, .values = {{record.ranked_by(), last[kBestMetric]}}};
    record.epochs.insert(record.epochs.begin(), start);
  }
  const std::string location = folder + std::string(kMistakesFile);
  if (const std::optional<Array> text = Storage().fetch(location))
    record.mistakes = at_place(location, [&] { return parse_mistakes_json(text_of(text->bytes())); });
  return record;
}

std::string page_start(Name title) {
  return fmt::format("{0}<title>{1}</title><h1>{1}</h1>", kPageStart, escaped(title));
}

std::string report_page(const std::vector<RunRecord>& runs) {
  std::string html = page_start(runs.size() == 1 ? runs[0].name : fmt::format("{} runs", runs.size())) +
                     summary_table(runs) + curves(runs);
  if (runs.size() > 1) html += settings_table(runs);
  for (const RunRecord& run : runs) {
    if (run.mistakes)
      html += mistakes_section(*run.mistakes, runs.size() == 1 ? "" : " of " + escaped(run.name));
  }
  return html + (runs.size() == 1 ? settings_table(runs) : "") + "</html>\n";
}

}  // namespace sculler
