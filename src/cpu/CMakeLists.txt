find_package(OpenMP REQUIRED)
# oneDNN's own CMake package asks for OpenCL's headers, which the CPU does not need.
find_library(ONEDNN_LIBRARY dnnl REQUIRED)

sculler_folder(cpu USES lower cluster LIBRARIES OpenMP::OpenMP_CXX PkgConfig::hwy ${ONEDNN_LIBRARY}
               HOT attention_kernels.cpp channel_kernels.cpp depthwise_kernels.cpp patch_kernels.cpp
                   pool_kernels.cpp row_kernels.cpp winograd_kernels.cpp
               SEPARATE handlers.cpp TEST_USES runtime nn)
target_include_directories(sculler_cpu SYSTEM PRIVATE "${SCULLER_WHEELS}/jaxlib/include")
# Without this, GCC does not vectorise a loop that selects between floats.
target_compile_options(sculler_cpu PRIVATE -fno-trapping-math)
# Their scratch holds floats and bfloat16s in turn.
set_property(SOURCE attention_kernels.cpp patch_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-strict-aliasing)
# XLA's header gives struct members the names of their types, which GCC otherwise refuses.
set_source_files_properties(handlers.cpp PROPERTIES COMPILE_OPTIONS -fpermissive)

# The kernels take other paths on other machines.
if(SCULLER_TESTS)
  function(test_again name filter)
    add_test(NAME cpu_${name} COMMAND cpu_test --gtest_brief=1 --gtest_filter=${filter})
    set_tests_properties(cpu_${name} PROPERTIES DEPENDS cpu SKIP_RETURN_CODE 77
                         ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache;${ARGN}")
  endfunction()
  test_again(many_threads Shapes.*:Fusion.*:Team.* OMP_NUM_THREADS=16 OMP_WAIT_POLICY=passive)
  foreach(instructions AVX512_CORE AVX2 SSE41)
    test_again(${instructions} * ONEDNN_MAX_CPU_ISA=${instructions})
  endforeach()
endif()
