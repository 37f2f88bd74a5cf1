#pragma once

#include <string>
#include <vector>

namespace sculler {

/// A UTF-8 text file without its byte-order mark.
std::string read_text(const std::string& path);

/// Replaces a file all at once, on a disk or in a bucket.
void store_text(const std::string& location, const std::string& text);

/// Refuses a location that store_text could not write, before the work that is to fill it.
void expect_writable(const std::string& location);

/// A line of CSV, without its end. Cells are quoted where they need it.
std::string csv_line(const std::vector<std::string>& cells);

/// A user's text as a cell that no spreadsheet takes for a formula: with an apostrophe before = + - or @.
std::string inert_cell(const std::string& text);

}  // namespace sculler
