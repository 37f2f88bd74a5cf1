#pragma once

#include <cstdlib>
#include <fstream>

#include "support/testing.h"

namespace sculler::testing {

/// Runs a script in `folder` with the tests' own Python, to make or check files with code that is not ours.
inline bool run_python(const TempFolder& folder, const std::string& script) {
  std::ofstream(folder / ".script.py") << script;
  const std::string command =
      "cd '" + folder.path() + "' && '" SCULLER_SOURCE_DIR "/.deps/venv/bin/python' .script.py";
  return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor)
}

}  // namespace sculler::testing
