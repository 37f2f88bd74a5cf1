# Gives a target the project's warnings. Most code only describes work for a device or runs once, and builds
# in half the time at -O1; sources that touch pixels or tensors are listed as HOT.
function(sculler_compile_options target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${PROJECT_IS_TOP_LEVEL}>:-Werror>)
  # From GCC 13 on, it takes each look-up by a temporary name for a reference into that name.
  target_compile_options(${target} PRIVATE
    $<$<AND:$<CXX_COMPILER_ID:GNU>,$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,13>>:-Wno-dangling-reference>)
  # Clang finds one within libstdc++ 12's own stable_sort.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
  if(NOT CMAKE_BUILD_TYPE)
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()

# sculler_folder(NAME [USES folders] [LIBRARIES targets] [HOT sources] [SEPARATE sources]
#                [TEST_USES folders] [TEST_LIBRARIES targets])
#
# Builds src/NAME as the library sculler_NAME, and tests/NAME/*.cpp as the program NAME_test. A folder's sources
# are compiled as one unit, which parses the headers once; HOT ones (at -O3) and SEPARATE ones stand alone.
function(sculler_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES;HOT;SEPARATE;TEST_USES;TEST_LIBRARIES")
  list(TRANSFORM arg_USES PREPEND sculler_)
  list(TRANSFORM arg_TEST_USES PREPEND sculler_)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|module)\\.cpp$")
  add_library(sculler_${name} STATIC ${sources})
  target_include_directories(sculler_${name} PUBLIC "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(sculler_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
  set_target_properties(sculler_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  set_source_files_properties(${arg_HOT} ${arg_SEPARATE} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_source_files_properties(${arg_HOT} PROPERTIES COMPILE_OPTIONS -O3)
  sculler_compile_options(sculler_${name})

  file(GLOB tests CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/${name}/*.cpp")
  if(SCULLER_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_include_directories(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests")
    target_compile_definitions(${name}_test PRIVATE SCULLER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_link_libraries(${name}_test PRIVATE sculler_${name} ${arg_TEST_USES} ${arg_TEST_LIBRARIES}
                          GTest::gmock GTest::gtest_main)
    set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    sculler_compile_options(${name}_test)
    target_compile_options(${name}_test PRIVATE -O0)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache")
  endif()
endfunction()
