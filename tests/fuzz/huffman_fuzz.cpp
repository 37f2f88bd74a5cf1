// JPEGs. One that our own entropy decoder takes must give libjpeg's coefficients.

#include <cstdlib>

#include "../image/libjpeg.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sculler::testing;
  if (compare_with_libjpeg({reinterpret_cast<const char*>(data), size}) == Scan::different) std::abort();
  return 0;
}
