#pragma once

#include <optional>
#include <string>

namespace sculler {

struct AwsKeys {
  std::string id{};
  std::string secret{};
  std::string session_token{};
};

/// The keys that Amazon's own tools would use: those of the variables, of a web identity, of the profile, of
/// the container or of the machine. They are kept until they are about to expire, or have the `refused` id.
/// Nothing when there are none.
std::optional<AwsKeys> aws_keys(const std::string& refused = "");

/// The region of the variables or the profile, or else us-east-1.
std::string aws_region();

/// Where the variables or the profile send the requests for a service, such as "S3". Empty for Amazon's own.
std::string aws_endpoint(const std::string& service);

/// Amazon's own name for a service in a region, such as s3.eu-west-1.amazonaws.com.
std::string aws_host(const std::string& service, const std::string& region);

}  // namespace sculler
