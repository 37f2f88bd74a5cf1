#include "step/packing.h"

#include "base/errors.h"
#include "graph/join.h"

namespace sculler {
namespace {

Tensor vector_of_members(const Dict<Shape>& members, const Tensors& values) {
  graph::Values parts;
  for (const auto& [name, shape] : members) parts.push_back(values[name]);
  return graph::join(parts);
}

Tensors members_of_vector(const Dict<Shape>& members, const Tensor& vector) {
  std::vector<Shape> shapes;
  for (const auto& [name, shape] : members) shapes.push_back(shape);
  return graph::with_names(members.names(), graph::cut_apart(vector, shapes));
}

Arrays members_of_vector(const Dict<Shape>& members, const Array& vector) {
  const auto owner = std::make_shared<Array>(vector);
  Arrays views;
  int64_t begin = 0;
  for (const auto& [name, shape] : members) {
    const Array part = vector.rows(begin, element_count(shape.dims));
    views.set(name, Array(shape.dtype, shape.dims, part.bytes().data(), owner));
    begin += part.size();
  }
  return views;
}

Array vector_of_members(const Dict<Shape>& members, const Arrays& values) {
  const Array vector(shape_of_vector(members).dtype, shape_of_vector(members).dims);
  auto end = vector.bytes().begin();
  for (const auto& [name, shape] : members) end = std::ranges::copy(values[name].bytes(), end).out;
  return vector;
}

// The vectors come first.
template <class T>
Dict<T> with_vectors(const Packing& packing, const Dict<T>& values) {
  Dict<T> result;
  Dict<Shape> taken;
  for (const auto& [name, members] : packing) {
    if (!values.contains(members.begin()->first)) continue;
    for (const auto& [member, shape] : members) {
      if (values[member].shape() != shape)
        refuse("{} is {}, and the step needs {}", member, to_string(values[member].shape()),
               to_string(shape));
    }
    result.set(name, vector_of_members(members, values));
    taken.merge(members);
  }
  for (const auto& [name, value] : values) {
    if (!taken.contains(name)) result.set(name, value);
  }
  return result;
}

template <class T>
Dict<T> with_members(const Packing& packing, const Dict<T>& values) {
  Dict<T> result;
  for (const auto& [name, value] : values)
    result.merge(packing.contains(name) ? members_of_vector(packing[name], value) : Dict<T>{{name, value}});
  return result;
}

}  // namespace

Packing packing_of(const Dict<Shape>& values, const std::function<std::string(Name)>& group_of) {
  std::map<std::string, Dict<Shape>> groups;
  for (const auto& [name, shape] : values) {
    if (graph::is_small(shape))
      groups[fmt::format("{}[{}]", group_of(name), to_string(shape.dtype))].set(name, shape);
  }
  Packing packing;
  for (const auto& [name, members] : groups) packing.set(name, members);
  return packing;
}

Shape shape_of_vector(const Dict<Shape>& members) {
  int64_t length = 0;
  for (const auto& [name, shape] : members) length += element_count(shape.dims);
  return {members.begin()->second.dtype, {length}};
}

Tensors packed(const Packing& packing, const Tensors& values) { return with_vectors(packing, values); }
Arrays packed(const Packing& packing, const Arrays& values) { return with_vectors(packing, values); }

Tensors unpacked(const Packing& packing, const Tensors& values) { return with_members(packing, values); }
Arrays unpacked(const Packing& packing, const Arrays& values) { return with_members(packing, values); }

}  // namespace sculler
