find_package(GIF REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_path(HEIF_INCLUDE libheif/heif.h REQUIRED)
pkg_check_modules(avif REQUIRED IMPORTED_TARGET GLOBAL libavif)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET GLOBAL libwebpdemux libwebp)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cpp)
sculler_folder(image USES base
  LIBRARIES GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::avif PkgConfig::hwy PkgConfig::webp
  HOT ${kernels} codecs/huffman.cpp codecs/jpeg.cpp crop.cpp tiles.cpp)
target_include_directories(sculler_image SYSTEM PRIVATE ${HEIF_INCLUDE})

# A fused multiply-add rounds differently, and only some processors have one.
target_compile_options(sculler_image PRIVATE -ffp-contract=off)
# With SSE4 as the floor, Highway leaves out its one-lane fallback, which cannot run these kernels.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(sculler_image PRIVATE -march=x86-64-v2)
endif()

if(SCULLER_TESTS)
  add_library(picture_probe MODULE "${PROJECT_SOURCE_DIR}/tests/image/probe/probe.cpp")
  target_link_libraries(picture_probe PRIVATE sculler_image)
  set_target_properties(picture_probe PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  sculler_compile_options(picture_probe)
  target_compile_options(picture_probe PRIVATE -O0)
endif()
