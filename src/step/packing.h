#pragma once

#include "sculler/base/array.h"
#include "sculler/graph/tensor.h"

// A launch takes its time by the number of buffers, so small values lie end to end in a few vectors.
namespace sculler {

/// For the name of each such vector, its members, which are of one type.
using Packing = Dict<Dict<Shape>>;

/// A vector for the small values of each group and type. Its name begins with the group's.
Packing packing_of(const Dict<Shape>& values, const std::function<std::string(Name)>& group_of);

Shape shape_of_vector(const Dict<Shape>& members);

/// With each vector in place of its members. One whose members are absent is left out.
Tensors packed(const Packing& packing, const Tensors& values);
Arrays packed(const Packing& packing, const Arrays& values);

/// The reverse. The arrays are views.
Tensors unpacked(const Packing& packing, const Tensors& values);
Arrays unpacked(const Packing& packing, const Arrays& values);

}  // namespace sculler
