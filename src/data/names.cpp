#include "data/names.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "io/unicode.h"

namespace sculler {

std::string_view folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : path.substr(0, slash);
}

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view without_extension(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  return dot != std::string_view::npos && path[dot] == '.' ? path.substr(0, dot) : path;
}

std::string extension_of(std::string_view path) {
  const size_t stem = without_extension(path).size();
  return stem == path.size() ? "" : lower_case(path.substr(stem + 1));
}

bool has_picture_extension(std::string_view path) {
  // The last cannot be decoded. Such files are named as bad, where ignoring them would lose them silently.
  static const std::set<std::string> kExtensions = {"jpg",  "jpeg", "jpe",  "jfif", "jif",  "pjpeg", "pjp",
                                                    "png",  "apng", "webp", "gif",  "bmp",  "dib",   "heic",
                                                    "heif", "hif",  "avif", "tif",  "tiff", "jxl"};
  return kExtensions.contains(extension_of(path));
}

std::string natural_key(std::string_view name) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const std::string lower = lower_case(name);
  std::string key;
  for (auto next = lower.begin(); next != lower.end();) {
    const auto digits = std::find_if(next, lower.end(), is_digit);
    key.append(next, digits);
    if (digits == lower.end()) break;
    next = std::find_if_not(digits, lower.end(), is_digit);
    const auto significant = std::find_if(digits, next, [](char digit) { return digit != '0'; });
    // A zero ends the letters, so that fewer come first; then the count of digits, so that fewer do too.
    key += '\0';
    key += static_cast<char>(next - significant);
    key.append(significant, next);
  }
  return key;
}

std::vector<size_t> natural_order(const std::vector<std::string>& names) {
  std::vector<std::string> keys(names.size());
  std::ranges::transform(names, keys.begin(), natural_key);
  std::vector<size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t place) { return std::tie(keys[place], names[place]); });
  return order;
}

SplitKind kind_of_split(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower == "train" || lower == "training") return SplitKind::train;
  if (lower == "test" || lower == "testing") return SplitKind::test;
  for (const char* synonym : {"validation", "val", "valid", "eval", "evaluation", "dev"}) {
    if (lower == synonym) return SplitKind::validation;
  }
  return SplitKind::other;
}

std::string split_word_in(std::string_view path) {
  const std::string lower = lower_case(path);
  std::string found;
  for (const std::string_view word : pieces_of(lower, "/.-_ 0123456789")) {
    // In a longer name, "dev" is as often a device or a version.
    if (kind_of_split(word) != SplitKind::other && (word != "dev" || found.empty())) found = word;
  }
  return found;
}

std::string split_in_name(std::string_view name) {
  std::string spaced;
  for (size_t at = 0; at < name.size(); ++at) {
    const bool begins_word =
        at > 0 && name[at] >= 'A' && name[at] <= 'Z' && name[at - 1] >= 'a' && name[at - 1] <= 'z';
    spaced.append(begins_word ? " " : "").push_back(name[at]);
  }
  const std::string lower = lower_case(spaced);
  std::map<SplitKind, std::string_view> found;
  for (std::string_view word : pieces_of(lower, ".-_ ()0123456789")) {
    for (const std::string_view ending : {"set", "data", "split", "images", "imgs", "labels", "list"}) {
      if (word.ends_with(ending)) word.remove_suffix(ending.size());
    }
    if (word == "not" || word == "no" || word == "non") return "";
    if (word == "trainval") word = "train";
    if (kind_of_split(word) != SplitKind::other) found.emplace(kind_of_split(word), word);
  }
  // "train_val" is what there is to train on, and "train_test_split" holds both.
  if (found.size() > 1 && found.contains(SplitKind::test)) return "";
  return found.empty() ? "" : std::string(found.begin()->second);
}

std::string split_in_path(std::string_view folder) {
  for (; !folder.empty(); folder = folder_of(folder)) {
    if (std::string word = split_in_name(file_name_of(folder)); !word.empty()) return word;
  }
  return "";
}

namespace {

std::string loose_key(std::string_view name) {
  const std::optional<int64_t> number = integer_in(name);
  return number ? std::to_string(*number) : lower_case(name);
}

}  // namespace

std::string gist_of(std::string_view label) {
  if (integer_in(label)) return loose_key(label);
  const std::string loose = loosely_spelt(label.ends_with('.') ? label.substr(0, label.size() - 1) : label);
  std::string gist;
  for (const std::string_view word : pieces_of(loose, " _")) gist.append(word).push_back(' ');
  return gist;
}

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (int32_t place = 0; place < std::ssize(names); ++place) {
    exact_.emplace(nfc(names[place]), place);
    const auto [entry, added] = lower_.emplace(loose_key(names[place]), place);
    if (!added) entry->second.reset();
  }
}

std::optional<int32_t> NameIndex::find(std::string_view name) const {
  if (const auto found = exact_.find(nfc(name)); found != exact_.end()) return found->second;
  const auto found = lower_.find(loose_key(name));
  return found == lower_.end() ? std::nullopt : found->second;
}

}  // namespace sculler
