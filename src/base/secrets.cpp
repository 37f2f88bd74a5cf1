#include "base/secrets.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace sculler {
namespace {

constexpr std::string_view kRedacted = "REDACTED";
constexpr std::string_view kAfterScheme = "://";
constexpr size_t kNowhere = std::string_view::npos;

/// The length of the word that `text` begins with. The text may be quoted as in JSON.
size_t word_length(std::string_view text) {
  for (size_t place = 0; place < text.size(); ++place) {
    const bool is_escape = text[place] == '\\' && text.substr(place + 1, 1).find_first_of("nrt\"") == 0;
    if (static_cast<unsigned char>(text[place]) <= ' ' || text[place] == '"' || is_escape) return place;
  }
  return text.size();
}

/// The length of the first address of a word, which may be a list. Its scheme is `skip` letters long.
size_t address_length(std::string_view word, size_t skip) {
  for (size_t next = word.find(kAfterScheme, skip); next != kNowhere;
       next = word.find(kAfterScheme, next + 1)) {
    size_t scheme = next;
    while (scheme > skip && std::isalnum(static_cast<unsigned char>(word[scheme - 1]))) --scheme;
    const std::string_view before = word.substr(0, scheme);
    if (before.ends_with("::")) return scheme - 2;
    if (before.ends_with(',') || before.ends_with(';')) return scheme - 1;
  }
  return word.size();
}

/// Where the "@" after a user and a password is, in what follows a scheme.
size_t end_of_user(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  if (authority.find('@') != kNowhere) return authority.rfind('@');
  // What is no port is the beginning of a password, with a slash that should have been escaped.
  const size_t colon = authority.starts_with('[') ? kNowhere : authority.find(':');
  return colon == kNowhere || integer_in(authority.substr(colon + 1)) ? kNowhere : rest.rfind('@');
}

bool is_signed(std::string_view query) {
  return std::ranges::any_of(pieces_of(query, "?&#"), is_signing_parameter);
}

/// Each choice of a pattern such as {a.tar?x,b.tar?y} has a query of its own.
std::string without_queries(std::string_view path) {
  std::string kept;
  bool in_braces = false;
  for (size_t place = 0; place < path.size();) {
    const char letter = path[place++];
    kept += letter;
    if (letter == '{' || letter == '}') in_braces = letter == '{';
    if ((letter != '?' && letter != '#') || place == path.size()) continue;
    kept += kRedacted;
    const size_t close = in_braces ? path.find('}', place) : kNowhere;
    if (close == kNowhere) break;
    // A comma ends the query only if the next choice has one too: a signature may hold commas.
    const size_t next_query = path.find('?', place);
    const size_t comma = next_query < close ? path.rfind(',', next_query) : kNowhere;
    if (comma == kNowhere || comma < place) return kept + "}";
    place = comma;
  }
  return kept;
}

/// `address` may have no scheme.
std::string redacted(std::string_view address) {
  const size_t scheme = address.find(kAfterScheme);
  const bool has_scheme = scheme < address.find('?');
  std::string kept(address.substr(0, has_scheme ? scheme + kAfterScheme.size() : 0));
  std::string_view rest = address.substr(kept.size());
  // In a path, a bucket or a hub repository, "?" and "#" are letters like any other.
  const bool has_queries =
      has_scheme && !kept.ends_with("gs://") && !kept.ends_with("s3://") && !kept.ends_with("hf://");
  if (const size_t at = has_scheme ? end_of_user(rest) : kNowhere; at != kNowhere) {
    kept += kRedacted;
    rest.remove_prefix(at);
  }
  const bool is_secret = has_queries || is_signed(rest.substr(std::min(rest.find('?'), rest.size())));
  return kept + (is_secret ? without_queries(rest) : std::string(rest));
}

}  // namespace

std::string without_secrets(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    std::string_view word = text.substr(0, std::max<size_t>(word_length(text), 1));
    if (const size_t scheme = word.find(kAfterScheme); scheme != kNowhere)
      word = word.substr(0, address_length(word, scheme + kAfterScheme.size()));
    // The punctuation of the sentence around it stays.
    const bool is_pattern = word.find('{') != kNowhere;
    const size_t length = word.find_last_not_of(is_pattern ? ".,:;')]>`\\" : ".,:;')]>`\\}") + 1;
    kept += redacted(word.substr(0, length));
    kept += word.substr(length);
    text.remove_prefix(word.size());
  }
  return kept;
}

bool had_secrets(std::string_view text) {
  return std::ranges::any_of(std::array{"://REDACTED@", "?REDACTED", "#REDACTED"},
                             [&](const char* mark) { return text.find(mark) != kNowhere; });
}

bool is_signing_parameter(std::string_view parameter) {
  static constexpr std::array kBeginnings{"x-amz-", "x-goog-", "x-oss-"};
  static constexpr std::array kEndings{"signature", "token", "secret", "password", "accesskeyid", "accessid"};
  // From "se" on they are Azure's.
  static constexpr std::array kNames{"sig",  "expires", "policy", "key-pair-id", "api_key", "apikey", "auth",
                                     "hmac", "jwt",     "se",     "st",          "sp",      "sv",     "sr",
                                     "spr",  "skoid",   "sktid",  "skt",         "ske",     "sks",    "skv"};
  if (parameter.find('=') == kNowhere) return false;
  std::string name(parameter.substr(0, parameter.find('=')));
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::any_of(kBeginnings, [&](const char* known) { return name.starts_with(known); }) ||
         std::ranges::any_of(kEndings, [&](const char* known) { return name.ends_with(known); }) ||
         std::ranges::any_of(kNames, [&](const char* known) { return name == known; });
}

}  // namespace sculler
