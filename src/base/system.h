#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sculler {

/// The cores that this process may run on.
int usable_cores();

/// Calls `work` with 0 to count - 1 on up to `threads` threads, and rethrows the first exception.
void parallel_for(int64_t count, int threads, const std::function<void(int64_t)>& work);

/// An environment variable, or "" when it is unset.
std::string environment(const char* name);

/// The folder for what sculler can make again: $XDG_CACHE_HOME/sculler, or ~/.cache/sculler.
std::string cache_folder();

/// The folder whose bin/ and lib/ hold the command and the library.
std::string own_folder();

/// Where the files of other wheels may lie: in a tarball's plugins/, beside this package in pip's folder, or
/// with the build.
std::vector<std::string> wheel_folders();

/// Seconds on a clock that never goes back.
double wall_seconds();

/// The processor time of all the threads of this process.
double cpu_seconds();

}  // namespace sculler
