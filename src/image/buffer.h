#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>

#include "base/arithmetic.h"

namespace sculler::image {

constexpr int round_up(int a, int multiple) { return ceil_div(a, multiple) * multiple; }

/// Working memory, aligned for any vector, that is kept from one picture to the next.
template <class T>
class Buffer {
 public:
  /// Makes room for `count` values, and may forget the old ones.
  T* reserve(size_t count) {
    if (count > capacity_) {
      data_.reset(static_cast<T*>(operator new(count * sizeof(T), kAlignment)));
      std::memset(data_.get(), 0, count * sizeof(T));
      capacity_ = count;
    }
    return data();
  }

  T* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(T* data) const { operator delete(data, kAlignment); }
  };

  std::unique_ptr<T, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace sculler::image
