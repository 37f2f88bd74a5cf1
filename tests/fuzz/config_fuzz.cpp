// A model's config.json, of timm or of transformers. It serves as the preprocessor's too.

#include "checkpoint/formats.h"
#include "checkpoint/transformers_config.h"
#include "sculler/base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  try {
    if (sculler::is_transformers_config(text)) {
      sculler::read_transformers_card([&](const std::string& /*file*/) { return std::string(text); });
    } else {
      sculler::parse_config_json(text, [] { return nullptr; });
    }
  } catch (const sculler::Error&) {
    return 0;
  }
  return 0;
}
