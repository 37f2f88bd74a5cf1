#pragma once

#include "sculler/runtime/program.h"
#include "step/state.h"

namespace sculler {

/// A run's state. Programs see it as buffers, with the small entries packed; the host sees each entry by
/// name.
class Store {
 public:
  /// `first` stays on the host until it is needed, since a checkpoint may replace it.
  Store(Devices devices, std::vector<std::string> sharded_prefixes, uint64_t seed, const Arrays& first);

  /// The buffers for a program, which updates them in place if they are donated. An entry that is missing
  /// gets its first value.
  Buffers buffers(const StateLayout& layout);

  /// The entries whose names begin with `prefix`, with those names. Every host must call it. Unless it
  /// `is_wanted` here, this one only helps to put shards together, and gets nothing.
  Arrays download(Name prefix, bool is_wanted);

  /// Replaces the entries of these names.
  void upload(const Arrays& changes);

  /// Drops the entries that begin with `prefix`. They start afresh when they are next needed.
  void forget(Name prefix);

 private:
  void place_missing(const StateLayout& layout);
  void place_alone(Name name, const Array& array);
  Arrays packed_entries() const;
  void unpack();

  Devices devices_;
  std::vector<std::string> sharded_prefixes_;
  uint64_t seed_;
  Program assembler_;

  Dict<std::optional<Array>> entries_;  ///< All of them, with the values of those that are still on the host.
  Buffers buffers_;
  Packing packing_;  ///< Of the vectors among those.
};

}  // namespace sculler
