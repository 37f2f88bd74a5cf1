#pragma once

#include "io/remote/service.h"

namespace sculler {

/// A request of the JSON API. `api` is "storage", "download/storage" or "upload/storage".
HttpRequest google_request(const BucketPath& where, std::string_view api, std::string_view rest);

/// Replaces an object with contents whose checksum the server checks. Given a `generation`, which is "0" for
/// an absent object, it does nothing and returns false unless the object has just that.
bool upload_object(const std::string& location, std::string_view contents,
                   const std::string& generation = "");

}  // namespace sculler
