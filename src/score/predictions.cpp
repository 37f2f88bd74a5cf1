#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "data/names.h"
#include "io/table.h"
#include "score/scoring.h"
#include "score/streamed_text.h"
#include "sculler/io/files.h"
#include "vision/model_classes.h"

namespace sculler {
namespace {

const Dict<std::string>& extensions() {
  static const Dict<std::string> all{{"csv", ".csv"},
                                     {"kaggle", ".csv"},
                                     {"json", ".json"},
                                     {"json-records", ".json"},
                                     {"json-split", ".json"}};
  return all;
}

std::string location_for(const TableOptions& options, const std::string& format, const std::string& stem) {
  std::string name = !options.results_file.empty() ? options.results_file
                     : format == "kaggle"          ? "submission"
                                                   : stem;
  if (name.ends_with(".csv") || name.ends_with(".json")) name = without_extension(name);
  return std::filesystem::path(options.results_dir) / (name + extensions()[format]);
}

// As short as they can be and still tell the pictures apart.
Words picture_names(const Words& paths, bool is_full, bool has_extension) {
  Words names;
  for (const std::string& path : paths) {
    const std::string_view name = is_full ? path : file_name_of(path);
    names.emplace_back(has_extension ? name : without_extension(name));
  }
  return std::set(names.begin(), names.end()).size() == names.size() ? names : paths;
}

std::string json_text(const std::string& text) {
  const auto is_plain = [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) return '"' + text + '"';
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// A row's value in one column. Numbers are text already, since a row may have thousands.
struct Field {
  std::string column;
  Words items{};
  bool is_text = false;
  bool is_list = true;

  std::string json() const {
    std::string text;
    for (const std::string& item : items)
      (text += text.empty() ? "" : ", ") += is_text ? json_text(item) : item;
    return is_list ? "[" + text + "]" : text;
  }

  // A list is as NumPy prints one.
  std::string cell() const {
    if (!is_list) return is_text ? inert_cell(items[0]) : items[0];
    std::string text = "[";
    for (const std::string& item : items) {
      const Name quote = !is_text ? "" : item.find('\'') == std::string::npos ? "'" : "\"";
      text.append(text.size() > 1 ? " " : "").append(quote).append(item).append(quote);
    }
    return text + "]";
  }
};

using Fields = std::vector<Field>;

std::string digits_of(float value) {
  const std::string digits = fmt::to_string(value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

Fields number_fields(const Prediction& prediction) {
  Fields fields;
  for (const auto& [name, number] : prediction.numbers)
    fields.push_back({name, {digits_of(number)}, false, false});
  return fields;
}

std::string json_object(const Fields& fields) {
  std::string text = "{";
  for (const Field& field : fields)
    text.append(text.size() > 1 ? ", " : "")
        .append(json_text(field.column))
        .append(": ")
        .append(field.json());
  return text + "}";
}

Words each_of(const Fields& fields, const std::function<std::string(const Field&)>& part) {
  Words parts;
  std::ranges::transform(fields, std::back_inserter(parts), part);
  return parts;
}

std::string heading(const Fields& fields) {
  return csv_line(each_of(fields, [](const Field& field) { return inert_cell(field.column); })) + "\n";
}

/// The predictions in each of their shapes, a row at a time.
class Table {
 public:
  Table(const TableOptions& options, const Predictions& predictions)
      : options_(options),
        predictions_(predictions),
        names_(picture_names(predictions.paths, options.fullname, /*has_extension=*/true)),
        has_several_(task_of(predictions.card).classes == Task::Classes::several),
        labels_(labels_of_outputs(predictions.card, options.label_type)) {}

  void write(const std::string& format, const WriteText& out) const {
    if (format == "kaggle") return write_submission(out);
    const Words columns = each_of(named_row(0), &Field::column);
    if (format == "csv") out(heading(named_row(0)));
    if (format == "json") out("{\n");
    if (format == "json-split") out("{\"columns\": " + Field{"", columns, true}.json() + ", \"data\": [\n");
    for (size_t row = 0; row < names_.size(); ++row) {
      if (format == "csv") out(csv_line(each_of(named_row(row), &Field::cell)) + "\n");
      if (format == "json")
        out("  " + json_text(names_[row]) + ": " + json_object(timm_row(row)) + end_of(row));
      if (format == "json-records") out(json_object(named_row(row)) + "\n");
      if (format == "json-split")
        out("  " + Field{"", each_of(named_row(row), &Field::json)}.json() + end_of(row));
    }
    if (format == "json") out("}\n");
    if (format == "json-split") out("]}\n");
  }

  void write_result(const Words& files, const WriteText& out) const {
    out("{\n  \"predictions\": [\n");
    for (size_t row = 0; row < names_.size(); ++row) {
      Fields fields = lists_of(row, "index", "label", predictions_.output_type);
      fields.insert(fields.begin(), {"filename", {names_[row]}, true, false});
      out("    " + json_object(fields) + end_of(row));
    }
    out(fmt::format("  ],\n  \"output\": {},\n  \"skipped\": {}\n}}\n", Field{"", files, true}.json(),
                    predictions_.skipped));
  }

 private:
  const char* end_of(size_t row) const { return row + 1 < names_.size() ? ",\n" : "\n"; }

  Fields lists_of(size_t row, const std::string& index, const std::string& label,
                  const std::string& output) const {
    const Prediction prediction = predictions_.at(row);
    if (!prediction.numbers.empty()) return number_fields(prediction);
    Fields fields{{index}, {label, {}, true}, {output}};
    for (const int32_t place : prediction.indices) {
      fields[0].items.push_back(std::to_string(place));
      fields[1].items.push_back(labels_.at(place));
    }
    if (prediction.text) fields[1].items = {*prediction.text};
    std::ranges::transform(prediction.outputs, std::back_inserter(fields[2].items), digits_of);
    return fields;
  }

  Fields timm_row(size_t row) const {
    Fields lists = lists_of(row, options_.index_col, options_.label_col,
                            options_.output_col.empty() ? predictions_.output_type : options_.output_col);
    if (!lists[0].is_list) return lists;
    if (!options_.include_index) lists[0].items.clear();
    if (options_.label_type == "none") lists[1].items.clear();
    Fields fields;
    for (Field& list : lists) {
      list.is_list = list.items.size() > 1;
      if (list.is_list && options_.results_separate_col) {
        for (size_t i = 0; i < list.items.size(); ++i)
          fields.push_back({fmt::format("{}_{}", list.column, i), {list.items[i]}, list.is_text, false});
      } else if (!list.items.empty()) {
        fields.push_back(std::move(list));
      }
    }
    return fields;
  }

  Fields named_row(size_t row) const {
    Fields fields = timm_row(row);
    fields.insert(
        fields.begin(),
        {options_.filename_col.empty() ? "filename" : options_.filename_col, {names_[row]}, true, false});
    return fields;
  }

  std::string submitted_label(const Prediction& prediction, const Words& labels) const {
    const ModelCard& card = predictions_.card;
    if (prediction.text) return *prediction.text;
    Words chosen;
    for (size_t place = 0; place < prediction.indices.size(); ++place) {
      if (!has_several_ || prediction.outputs[place] > (predictions_.output_type == "prob" ? 0.5 : 0))
        chosen.push_back(labels.at(prediction.indices[place]));
    }
    // One output with no name answers yes or no.
    if (card.classes.empty() && labels.size() == 1) return std::to_string(chosen.size());
    return fmt::format("{}", fmt::join(chosen, " "));
  }

  void write_submission(const WriteText& out) const {
    const Words ids =
        picture_names(predictions_.paths, options_.fullname, options_.fullname || options_.keep_extension);
    const bool wants_names = options_.label_type.empty() || options_.label_type == "none";
    const Words labels = wants_names ? labels_of_outputs(predictions_.card, "name") : labels_;
    for (size_t row = 0; row < ids.size(); ++row) {
      const std::string id = harmless_cell(ids[row]);
      if (id != ids[row])
        logging::warn("the id {} is a formula to a spreadsheet, so it is written {}", ids[row], id);
      const Prediction prediction = predictions_.at(row);
      Fields fields = number_fields(prediction);
      if (fields.empty())
        fields.push_back(
            {options_.label_col, {harmless_cell(submitted_label(prediction, labels))}, false, false});
      fields.insert(fields.begin(),
                    {options_.filename_col.empty() ? "id" : options_.filename_col, {id}, false, false});
      out((row == 0 ? heading(fields) : "") + csv_line(each_of(fields, &Field::cell)) + "\n");
    }
  }

  const TableOptions& options_;
  const Predictions& predictions_;
  Words names_;
  bool has_several_;
  Words labels_;
};

}  // namespace

void TableOptions::check(const PredictOptions& options) const {
  if (std::ranges::count(Words{"", "none", "name", "description", "detail", "detailed"}, label_type) == 0)
    refuse("`label_type` is {}; it takes none, name, description or detailed", label_type);
  std::set<std::string> taken;
  for (const std::string& format : results_format) {
    if (!extensions().contains(format))
      refuse("`results_format` has {}; it takes {}", format, abridged(extensions().names(), 9));
    if (!taken.insert(extensions()[format]).second)
      refuse("two of `results_format` would write one {} file; leave out {}", extensions()[format], format);
    if (format == "kaggle" && (options.output_type == "embedding" || options.topk == 0))
      refuse("a submission has labels; leave out {}",
             options.topk == 0 ? "`topk` 0" : "`output_type` embedding");
    if (Cluster::is_first()) expect_writable(location_for(*this, format, "predictions"));
  }
}

Words TableOptions::write(const Predictions& predictions, const std::string& stem) const {
  const Table table(*this, predictions);
  if (!fullname &&
      picture_names(predictions.paths, /*is_full=*/false, /*has_extension=*/true).back().find('/') !=
          std::string::npos)
    logging::info("Some pictures have the same name, so their whole paths are given.");
  Words files;
  for (const std::string& format : results_format) {
    files.push_back(store_streamed(location_for(*this, format, stem), /*may_replace=*/!results_file.empty(),
                                   [&](const WriteText& out) { table.write(format, out); }));
    logging::info("The predictions for {} images are in {}.", predictions.paths.size(), files.back());
  }
  return files;
}

void TableOptions::print(const Predictions& predictions, const std::optional<Words>& files) const {
  const Table table(*this, predictions);
  if (files) return table.write_result(*files, print_streamed);
  print_streamed("--result\n");
  table.write("json", print_streamed);
}

}  // namespace sculler
