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
# XLA's header gives struct members the names of their types, which GCC otherwise refuses.
set_source_files_properties(handlers.cpp PROPERTIES COMPILE_OPTIONS -fpermissive)

# oneDNN takes other paths on other machines.
if(SCULLER_TESTS)
  add_test(NAME cpu_many_threads COMMAND cpu_test --gtest_brief=1 --gtest_filter=Shapes.*)
  set_tests_properties(cpu_many_threads PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=16;OMP_WAIT_POLICY=passive")
  add_test(NAME cpu_avx2 COMMAND cpu_test --gtest_brief=1 --gtest_filter=Shapes.*)
  set_tests_properties(cpu_avx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endif()
