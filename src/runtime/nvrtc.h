#pragma once

#include <string>

namespace sculler {

/// Compiles CUDA C++ to PTX with the NVRTC that belongs to a plugin. With `uses_cache`, it is kept on disk.
std::string compile_to_ptx(const std::string& cuda_plugin, bool uses_cache, const std::string& source);

}  // namespace sculler
