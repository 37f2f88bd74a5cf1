#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/http.h"
#include "io/storage.h"

namespace sculler {

struct RemoteFile {
  std::string location{};
  int64_t size = 0;
  std::string version{};  ///< Changes when the file does. Empty when the server does not say.
  bool has_ranges = true;
  bool is_redirected = false;  ///< Its bytes may come from another address.
  std::string checksum{};  ///< The same for files with the same contents. Empty when the server does not say.
};

/// SCHEME://BUCKET/OBJECT.
struct BucketPath {
  std::string bucket;
  std::string object;

  explicit BucketPath(const std::string& location);
};

/// One kind of server. What is here serves plain web addresses.
class RemoteService {
 public:
  virtual ~RemoteService() = default;

  /// The request for a file's contents.
  virtual HttpRequest request(const RemoteFile& file) const;

  /// Nothing when there is no such file.
  virtual std::optional<RemoteFile> find(const std::string& location) const;

  /// Every file below a location that ends in a slash.
  virtual std::vector<RemoteFile> list(const std::string& folder) const;

  virtual void upload(const std::string& location, std::string_view contents) const;

  /// Does nothing unless the file has that version, which is empty for an absent one.
  virtual void upload_over(const std::string& location, std::string_view contents,
                           const std::string& version) const;

  virtual void expect_writable(const std::string& location) const;
  virtual void copy(const std::string& from, const std::string& to) const;

  /// With a `version`, a server that can tell leaves a file that has another.
  virtual void remove(const std::string& location, const std::string& version) const;

  /// Refuses, unless the answer is a success.
  void expect_success(const HttpResponse& response, const std::string& location) const;

 private:
  virtual std::string version_in(const HttpResponse& response) const;

  /// What to do when the server refuses access.
  virtual std::string access_advice() const;
};

const RemoteService& service_for(const std::string& location);
const RemoteService& google_storage();
const RemoteService& s3();
const RemoteService& hub_datasets();

/// Nothing when there is no such file.
std::optional<Array> fetch_remote_file(const std::string& location);

}  // namespace sculler
