#pragma once

#include <functional>
#include <string>

#include "io/http.h"

namespace sculler {

/// The local paths of a model's files, which are of one commit.
struct HubModel {
  std::string config;
  std::string weights;  ///< model.safetensors, or else pytorch_model.bin.
};

/// Is given "owner/name@commit" before that commit's weights are fetched, and may refuse it.
using HubInspection = std::function<void(const std::string& pinned)>;

/// A model on the Hugging Face hub, such as "timm/resnet18.a1_in1k", through the hub's own cache.
/// "owner/name@revision" names a branch, a tag or a commit. The hub is asked for the latest commit, and a
/// cached model is used if it does not answer soon.
HubModel hub_model(const std::string& repository, const HubInspection& inspect = {});

/// One file of such a model, without its weights.
std::string hub_file(const std::string& repository, const std::string& file);

/// $HF_ENDPOINT, or the hub itself.
std::string hub_endpoint();

/// Whether $HF_HUB_OFFLINE forbids asking the hub.
bool hub_is_offline();

/// A GET, with the user's token if the address is the hub's and $HF_HUB_DISABLE_IMPLICIT_TOKEN allows it.
HttpRequest hub_request(const std::string& url);

/// What to do about a repository that needs a token.
std::string hub_token_advice();

bool is_hub_commit(const std::string& revision);

}  // namespace sculler
