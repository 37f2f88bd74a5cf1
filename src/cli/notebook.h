#pragma once

#include "sculler/train/callback.h"

namespace sculler::cli {

/// What lets the functions of `sculler.train(callbacks=...)` see each epoch and stop the run. None, unless
/// Python has asked for that.
Callbacks notebook_callbacks();

}  // namespace sculler::cli
