#include "step/store.h"

#include "base/convert.h"
#include "graph/join.h"
#include "runtime/queries.h"

namespace sculler {

Store::Store(Devices devices, std::vector<std::string> sharded_prefixes, uint64_t seed, const Arrays& first)
    : devices_(std::move(devices)),
      sharded_prefixes_(std::move(sharded_prefixes)),
      seed_(seed),
      assembler_(jit(devices_, std::identity(), {.max_compiles = std::numeric_limits<int>::max()})) {
  for (const auto& [name, array] : first) entries_.set(name, array);
}

Buffers Store::buffers(const StateLayout& layout) {
  Buffers found;
  for (const auto& [name, shape] : layout.buffers) {
    if (!buffers_.contains(name)) place_missing(layout);
    found.set(name, buffers_[name]);
  }
  return found;
}

void Store::place_missing(const StateLayout& layout) {
  Dict<Variable> missing;
  for (const auto& [name, variable] : layout.variables) {
    if (!entries_.contains(name)) missing.set(name, variable);
  }
  for (const auto& [name, array] : initialize(missing, seed_)) entries_.set(name, array);

  Arrays on_host;
  for (const auto& [name, variable] : layout.variables) {
    if (const std::optional<Array>& value = entries_[name]) on_host.set(name, *value);
  }
  for (const auto& [name, array] : packed(layout.packing, on_host)) {
    if (!layout.packing.contains(name)) {
      place_alone(name, array);
      continue;
    }
    buffers_.merge(devices_.replicate({{name, array}}));
    update_in_place(buffers_[name]);
    packing_.set(name, layout.packing[name]);
    for (const auto& [member, shape] : packing_[name]) entries_.set(member, std::nullopt);
  }
}

void Store::place_alone(Name name, const Array& array) {
  const Arrays entry{{std::string(name), array}};
  buffers_.merge(starts_with_any(name, sharded_prefixes_) ? store_in_shards(devices_, entry)
                                                          : devices_.replicate(entry));
  update_in_place(buffers_[name]);
  entries_.set(name, std::nullopt);
}

Arrays Store::packed_entries() const {
  Arrays vectors;
  for (const auto& [name, members] : packing_) vectors.set(name, buffers_[name].to_host());
  return unpacked(packing_, vectors);
}

// Brings the small entries back to the host, where they can change one by one.
void Store::unpack() {
  for (const auto& [name, array] : packed_entries()) entries_.set(name, array);
  packing_ = {};
  for (const auto& [name, buffer] : std::exchange(buffers_, {})) {
    if (!entries_.contains(name)) continue;
    if (graph::is_small(buffer.shape())) {
      entries_.set(name, buffer.to_host());
    } else {
      buffers_.set(name, buffer);
    }
  }
}

// Shards are put together one entry at a time, since the whole may not fit on a device.
Arrays Store::download(Name prefix, bool is_wanted) {
  const Arrays small = is_wanted ? packed_entries() : Arrays();
  Arrays state;
  for (const auto& [name, on_host] : entries_) {
    if (!name.starts_with(prefix)) continue;
    if (buffers_.contains(name)) {
      const Buffer& buffer = buffers_[name];
      const Buffer whole = is_in_shards(buffer) ? assembler_({{"whole", buffer}})["whole"] : buffer;
      if (is_wanted) state.set(name, whole.to_host());
    } else if (is_wanted) {
      state.set(name, copied(on_host ? *on_host : small[name]));
    }
  }
  return state;
}

void Store::upload(const Arrays& changes) {
  unpack();
  for (const auto& [name, array] : changes) {
    if (graph::is_small(array.shape())) {
      entries_.set(name, copied(array));
    } else {
      place_alone(name, array);
    }
  }
}

void Store::forget(Name prefix) {
  unpack();
  entries_ = entries_.without(prefix);
  buffers_ = buffers_.without(prefix);
}

}  // namespace sculler
