cmake_minimum_required(VERSION 3.25)
project(sculler VERSION 0.1.0 LANGUAGES C CXX)

option(SCULLER_TESTS "Build the tests" OFF)
option(SCULLER_RELEASE "Build for other machines, which look for no plugin in this checkout" OFF)
set(SCULLER_PYTHON "" CACHE FILEPATH "A Python to build the module for; it needs nanobind")
option(SCULLER_FUZZ "Build the libFuzzer targets of tests/fuzz, which needs Clang" OFF)
set(SCULLER_SANITIZE "" CACHE STRING "The compiler's -fsanitize: address,undefined or thread")
set(SCULLER_WHEELS "${PROJECT_SOURCE_DIR}/.deps/wheels" CACHE PATH "Where the wheels of deps/wheels.txt are unpacked")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# A checkout that FetchContent has made has no plugins yet, and their wheels hold PJRT's and Arrow's headers.
if(NOT EXISTS "${SCULLER_WHEELS}/pyarrow")
  execute_process(COMMAND "${PROJECT_SOURCE_DIR}/run" plugins COMMAND_ERROR_IS_FATAL ANY)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET GLOBAL libhwy)
include(cmake/folders.cmake)
include(cmake/embed.cmake)
include(cmake/sanitizers.cmake)
if(SCULLER_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

# Each folder's CMakeLists.txt names the folders that it may include.
set(sculler_folders base io image data graph lower cluster cpu nn cuda runtime optim imported models onnx
    checkpoint step tasks train report vision run score cli)
foreach(folder ${sculler_folders})
  add_subdirectory(src/${folder})
endforeach()
include(cmake/package.cmake)

if(SCULLER_PYTHON)
  add_subdirectory(python)
endif()

if(SCULLER_TESTS)
  add_subdirectory(examples)
endif()

if(SCULLER_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
