#include "image/codecs/tiff_file.h"

#include <algorithm>
#include <array>

#include "base/errors.h"

namespace sculler::image {
namespace {

/// Keeps the message in the string at `kept`, if there is one.
int note_tiff_message(TIFF* /*tiff*/, void* kept, const char* /*module*/, const char* format,
                      va_list values) {
  std::array<char, 200> text{};
  std::vsnprintf(text.data(), text.size(), format, values);
  if (kept) *static_cast<std::string*>(kept) = text.data();
  return 1;
}

}  // namespace

bool is_tiff(File file) {
  using namespace std::string_view_literals;
  const auto begins = [&](std::string_view magic) { return has_text_at(file, 0, magic); };
  return std::ranges::any_of(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}, begins);
}

TiffFile::TiffFile(File file) : file_(file) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMostBytes);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_tiff_message, &error_);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_tiff_message, nullptr);

  const auto read = [](thandle_t handle, void* out, tmsize_t wanted) -> tmsize_t {
    auto& self = *static_cast<TiffFile*>(handle);
    const File rest = self.file_.subspan(std::min(self.position_, self.file_.size()));
    const tmsize_t count = std::min(wanted, std::ssize(rest));
    std::copy_n(rest.begin(), count, static_cast<uint8_t*>(out));
    self.position_ += count;
    return count;
  };
  const auto seek = [](thandle_t handle, toff_t offset, int from) -> toff_t {
    auto& self = *static_cast<TiffFile*>(handle);
    return self.position_ = offset + (from == SEEK_CUR   ? self.position_
                                      : from == SEEK_END ? self.file_.size()
                                                         : 0);
  };
  const auto size = [](thandle_t handle) -> toff_t { return static_cast<TiffFile*>(handle)->file_.size(); };
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
  tiff_.reset(TIFFClientOpenExt(
      "", "r", this, read, write, seek, [](thandle_t) { return 0; }, size, nullptr, nullptr, options.get()));
  expect(tiff_ != nullptr);
}

void TiffFile::expect(bool has_succeeded) const {
  if (!has_succeeded)
    refuse("the TIFF is truncated, damaged or unsupported ({})",
           error_.starts_with(": ") ? error_.substr(2) : error_);
}

void TiffFile::expect_whole() const {
  const uint32_t pieces = TIFFIsTiled(get()) ? TIFFNumberOfTiles(get()) : TIFFNumberOfStrips(get());
  for (uint32_t piece = 0; piece < pieces; ++piece) {
    const uint64_t count = TIFFGetStrileByteCount(get(), piece);
    if (count > file_.size() || TIFFGetStrileOffset(get(), piece) > file_.size() - count)
      refuse("the TIFF is truncated");
  }
}

}  // namespace sculler::image
