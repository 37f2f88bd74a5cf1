#pragma once

#include "cuda/cuda.h"

// Holding one way to compute some layers against another.
namespace sculler {

/// From inputs_for the layers, to their results and their gradients in f32.
TensorFn values_and_gradients(const cuda::Specimens& specimens, DType compute);

Arrays inputs_for(const cuda::Specimens& specimens);

/// values_and_gradients, lowered for those inputs.
lower::Module lower_specimens(const cuda::Specimens& specimens, DType compute, const lower::Options& options);

/// The length of `found` - `expected`, over that of `expected` - `origin`.
double relative_distance(const Array& found, const Array& expected, const Array& origin);

/// The largest such distance between those results. It throws unless rounding explains it.
double expect_close(const Arrays& found, const Arrays& expected, Name context, Name whose);

}  // namespace sculler
