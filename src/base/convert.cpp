#include "base/convert.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/errors.h"

namespace sculler {
namespace {

float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

template <class From, class To, class Decode = std::identity>
void convert_into(const Array& array, std::span<To> out, Decode decode = {}) {
  const std::byte* next = array.bytes().data();
  for (To& value : out) {
    From stored;  // A file's arrays need not be aligned.
    std::memcpy(&stored, next, sizeof(From));
    next += sizeof(From);
    value = static_cast<To>(decode(stored));
  }
}

template <class To>
Array converted_to(const Array& array) {
  Array result(dtype_of<To>(), array.dims());
  const std::span<To> out = result.values<To>();
  switch (array.dtype()) {
    case DType::pred:
    case DType::u8:
      convert_into<uint8_t>(array, out);
      break;
    case DType::i32:
      convert_into<int32_t>(array, out);
      break;
    case DType::u32:
      convert_into<uint32_t>(array, out);
      break;
    case DType::i64:
      convert_into<int64_t>(array, out);
      break;
    case DType::f16:
      convert_into<uint16_t>(array, out, from_float16);
      break;
    case DType::bf16:
      convert_into<uint16_t>(array, out, from_bfloat16);
      break;
    case DType::f32:
      convert_into<float>(array, out);
      break;
    case DType::f64:
      convert_into<double>(array, out);
      break;
  }
  return result;
}

}  // namespace

float from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const float magnitude = exponent == 0   ? std::ldexp(fraction, -24)
                          : exponent < 31 ? std::ldexp(1024 + fraction, exponent - 25)
                          : fraction == 0 ? INFINITY
                                          : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

Array converted(const Array& array, DType dtype) {
  if (array.dtype() == dtype) return array;
  if (dtype == DType::f32) return converted_to<float>(array);
  if (dtype == DType::f64) return converted_to<double>(array);
  if (dtype == DType::i32) return converted_to<int32_t>(array);
  if (dtype == DType::i64) return converted_to<int64_t>(array);
  refuse("an array cannot be converted to {} on the host; keep it as f32 or i32", to_string(dtype));
}

Array copied(const Array& array, const std::optional<Dims>& dims) {
  Array copy(array.dtype(), dims.value_or(array.dims()));
  std::ranges::copy(array.bytes(), copy.bytes().begin());
  return copy;
}

}  // namespace sculler
