#include "score/streamed_text.h"

#include <cstdio>

#include "base/errors.h"
#include "data/names.h"
#include "io/file.h"
#include "io/storage.h"
#include "sculler/io/files.h"

namespace sculler {
namespace {

// A file that has these `contents` already counts as free.
std::string free_location(const std::string& wanted, std::optional<std::string_view> contents) {
  const Storage storage;
  const std::string_view stem = without_extension(wanted);
  std::string location = wanted;
  for (int number = 2; storage.has_file(location); ++number) {
    const bool is_as_long = contents && storage.open(location).size == std::ssize(*contents);
    if (is_as_long && text_of(storage.fetch(location).value_or(Array()).bytes()) == *contents) break;
    location = fmt::format("{}-{}{}", stem, number, wanted.substr(stem.size()));
  }
  return location;
}

}  // namespace

std::string store_streamed(const std::string& location, bool may_replace,
                           const std::function<void(const WriteText&)>& make) {
  constexpr size_t kMostHeld = 16 << 20;
  std::string held;
  std::string chosen = location;
  std::optional<NewFile> file;
  make([&](std::string_view text) {
    held += text;
    // A bucket takes a file whole.
    if (held.size() < kMostHeld || is_remote(location)) return;
    if (!file) {
      if (!may_replace) chosen = free_location(location, std::nullopt);
      file.emplace(chosen);
    }
    file->append(bytes_of(held));
    held.clear();
  });
  if (file) {
    file->append(bytes_of(held));
    file->commit();
    return chosen;
  }
  if (!may_replace) chosen = free_location(location, held);
  store_text(chosen, held);
  return chosen;
}

void print_streamed(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size())
    fail("the result could not be written to standard output");
}

}  // namespace sculler
