find_package(CURL REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
pkg_check_modules(IO_PACKAGES REQUIRED IMPORTED_TARGET libarchive libisal libutf8proc libxxhash pugixml re2)
if(SCULLER_TESTS)
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib)
endif()

sculler_folder(io
  USES base
  LIBRARIES CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::IO_PACKAGES ZLIB::ZLIB
  TEST_LIBRARIES PkgConfig::HTTPLIB)

# Arrow is an optional wheel, so what calls it is a module that is loaded after it.
file(STRINGS "${PROJECT_SOURCE_DIR}/deps/wheels.txt" arrow_wheel REGEX "^pyarrow==")
string(REGEX MATCH "pyarrow==([0-9]+)[0-9.]*" arrow_wheel "${arrow_wheel}")
set(arrow_ending ".so.${CMAKE_MATCH_1}00")
add_library(sculler_parquet MODULE parquet/module.cpp)
target_include_directories(sculler_parquet PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(sculler_parquet SYSTEM PRIVATE "${SCULLER_WHEELS}/pyarrow/include")
target_link_libraries(sculler_parquet PRIVATE "${SCULLER_WHEELS}/pyarrow/libparquet${arrow_ending}"
                      "${SCULLER_WHEELS}/pyarrow/libarrow${arrow_ending}")
set_target_properties(sculler_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
sculler_compile_options(sculler_parquet)
add_dependencies(sculler_io sculler_parquet)
# A program that is built with this project, as by FetchContent, lies in a folder of its own.
target_compile_definitions(sculler_io PRIVATE SCULLER_ARROW_WHEEL="${arrow_wheel}" SCULLER_ARROW_LIBRARY="libparquet${arrow_ending}"
  SCULLER_PARQUET_MODULE="$<IF:$<BOOL:${SCULLER_RELEASE}>,libsculler_parquet.so,$<TARGET_FILE:sculler_parquet>>")
