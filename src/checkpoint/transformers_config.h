#pragma once

#include <functional>

#include "sculler/checkpoint/model_card.h"

namespace sculler {

/// Whether the text of a config.json is transformers', and not timm's.
bool is_transformers_config(const std::string& text);

/// The built-in architecture, classes and preprocessing of such a model. `read` gives the text of a file in
/// its folder. Whatever that architecture would compute otherwise is refused.
ModelCard read_transformers_card(const std::function<std::string(const std::string& file)>& read);

}  // namespace sculler
