// libheif and its HEVC decoder are under the LGPL, come with an encoder under the GPL, and are covered by
// patents. So no release bundles them, and they are loaded when the first such file is met.

#include <dlfcn.h>
#include <libheif/heif.h>

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "base/system.h"
#include "image/codecs/codecs.h"

namespace sculler::image {
namespace {

/// pillow-heif's, which is the newer, or else the system's.
void* open_libheif() {
  for (const std::string& folder : wheel_folders()) {
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(folder + "/pillow_heif.libs", absent)) {
      if (file.path().filename().string().starts_with("libheif"))
        return dlopen(file.path().c_str(), RTLD_NOW | RTLD_LOCAL);
    }
  }
  return dlopen("libheif.so.1", RTLD_NOW | RTLD_LOCAL);
}

void* libheif_symbol(const char* name) {
  static void* const library = open_libheif();
  void* symbol = library ? dlsym(library, name) : nullptr;
  if (!symbol)
    refuse(
        "HEIC needs libheif 1.13 or later; run `pip install 'sculler[heif]'`, or install the package "
        "libheif1");
  return symbol;
}

#define HEIF(name) reinterpret_cast<decltype(&heif_##name)>(libheif_symbol("heif_" #name))

void check_heif(const heif_error& error) {
  if (error.subcode == heif_suberror_End_of_data) refuse("the HEIC is truncated");
  if (error.code != heif_error_Ok) refuse("the HEIC is damaged or unsupported ({})", error.message);
}

}  // namespace

bool is_heif(File file) {
  const auto has_brand = [&](std::string_view brand) { return has_text_at(file, 8, brand); };
  return has_text_at(file, 4, "ftyp") &&
         std::ranges::any_of(std::array{"hei", "hev", "mif", "msf"}, has_brand);
}

Decoded<Pixels> decode_heif(File file) {
  [[maybe_unused]] static const heif_error started = HEIF(init)(nullptr);
  const std::shared_ptr<heif_context> context(HEIF(context_alloc)(), HEIF(context_free));
  HEIF(context_set_max_decoding_threads)(context.get(), 0);
  check_heif(HEIF(context_read_from_memory_without_copy)(context.get(), file.data(), file.size(), nullptr));
  heif_image_handle* handle = nullptr;
  check_heif(HEIF(context_get_primary_image_handle)(context.get(), &handle));
  const std::shared_ptr<heif_image_handle> handle_owner(handle, HEIF(image_handle_release));
  check_size(HEIF(image_handle_get_width)(handle), HEIF(image_handle_get_height)(handle));

  const int64_t channels = HEIF(image_handle_has_alpha_channel)(handle) ? 4 : 3;
  const heif_chroma layout = channels == 4 ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
  heif_image* image = nullptr;
  check_heif(HEIF(decode_image)(handle, &image, heif_colorspace_RGB, layout, nullptr));
  const std::shared_ptr<heif_image> image_owner(image, HEIF(image_release));
  const int64_t width = HEIF(image_get_width)(image, heif_channel_interleaved);
  const int64_t height = HEIF(image_get_height)(image, heif_channel_interleaved);
  check_size(width, height);

  int stride = 0;
  const uint8_t* rows = HEIF(image_get_plane_readonly)(image, heif_channel_interleaved, &stride);
  const Array pixels(DType::u8, {height, width, channels});
  uint8_t* out = pixels.values<uint8_t>().data();
  for (int64_t y = 0; y < height; ++y) out = std::copy_n(rows + y * stride, width * channels, out);
  return split_alpha(pixels);
}

#undef HEIF

}  // namespace sculler::image
