#pragma once

#include "sculler/graph/tensor.h"

namespace sculler {

/// Where a smooth scalar function is least, by L-BFGS as one loop of so many evaluations. It never ends
/// higher than at `start`. The first step is `first_rate` times the gradient.
Tensor minimised(const std::function<Tensor(const Tensor&)>& function, const Tensor& start,
                 const Tensor& evaluations, const Tensor& first_rate);

}  // namespace sculler
