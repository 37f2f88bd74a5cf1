#include "io/blob.h"

#include <algorithm>

#include "base/errors.h"
#include "io/bytes.h"

namespace sculler {
namespace {

void check_range(const Blob& blob, int64_t offset, int64_t count) {
  if (offset >= 0 && count >= 0 && offset <= blob.size && count <= blob.size - offset) return;
  refuse("{} is cut short or damaged: it has {} bytes, and {} are needed from byte {}; copy it again",
         blob.name, blob.size, count, offset);
}

}  // namespace

Array Blob::read(int64_t offset, int64_t count) const {
  check_range(*this, offset, count);
  return fetch(offset, count);
}

Array Blob::read_alone(int64_t offset, int64_t count) const {
  check_range(*this, offset, count);
  return (fetch_alone && count > 0 ? fetch_alone : fetch)(offset, count);
}

bool Blob::starts_with(std::string_view magic) const {
  return size >= std::ssize(magic) && text_of(read(0, std::ssize(magic)).bytes()) == magic;
}

Blob Blob::part(const std::string& part_name, int64_t offset, int64_t count) const {
  check_range(*this, offset, count);
  Blob result{.name = name + "/" + part_name, .size = count};
  result.fetch = [whole = fetch, offset](int64_t from, int64_t length) {
    return whole(offset + from, length);
  };
  if (prefetch) {
    result.prefetch = [whole = prefetch, offset](int64_t from, int64_t length) {
      whole(offset + from, length);
    };
  }
  if (!identity.empty()) result.identity = fmt::format("{} from {}", identity, offset);
  return result;
}

Blob read_in_order(Blob file) {
  static constexpr int64_t kAheadBytes = 16 << 20;
  if (!file.prefetch) return file;
  file.fetch = [plain = file](int64_t offset, int64_t count) {
    plain.prefetch(offset, std::min(kAheadBytes, plain.size - offset));
    return plain.fetch(offset, count);
  };
  return file;
}

Blob blob_of(std::string name, Array contents) {
  Blob blob{.name = std::move(name), .size = contents.size()};
  const auto whole = std::make_shared<const Array>(std::move(contents));
  blob.fetch = [whole, first = whole->bytes().data()](int64_t offset, int64_t count) {
    return Array(DType::u8, {count}, first + offset, whole);
  };
  return blob;
}

}  // namespace sculler
