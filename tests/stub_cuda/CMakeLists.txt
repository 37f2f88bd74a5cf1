add_library(stub_cuda_driver MODULE driver.cpp)
add_library(stub_cuda_plugin MODULE plugin.cpp kernels.cpp)
target_link_libraries(stub_cuda_plugin PRIVATE pjrt_api)
target_compile_definitions(stub_cuda_plugin PRIVATE CPU_PLUGIN="${SCULLER_WHEELS}/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"
                           COMPILER="${CMAKE_CXX_COMPILER}" EMULATOR_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
                           EMULATED_KERNELS="${PROJECT_BINARY_DIR}/test-cache/emulated")
target_include_directories(stub_cuda_plugin SYSTEM PRIVATE "${SCULLER_WHEELS}/jaxlib/include")
foreach(stub stub_cuda_driver stub_cuda_plugin)
  set_target_properties(${stub} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  sculler_compile_options(${stub})
  target_compile_options(${stub} PRIVATE -O0)
  add_dependencies(runtime_test ${stub})
endforeach()
