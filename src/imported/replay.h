#pragma once

#include "imported/model_graph.h"

namespace sculler::imported {

/// Traces a recorded module on [batch, height, width, channels]. With no classes, it gives the features.
Tensor replay(const ModelGraph& graph, const Scope& s, const Tensor& pictures, const ModelOptions& options);

}  // namespace sculler::imported
