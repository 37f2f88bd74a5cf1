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

# For cuda_test, the driver's stub under the names that are looked for.
set(names "${PROJECT_BINARY_DIR}/lib/stub_cuda")
file(MAKE_DIRECTORY "${names}")
foreach(name libcuda.so.1 libnvrtc.so.13)
  file(CREATE_LINK ../libstub_cuda_driver.so "${names}/${name}" SYMBOLIC)
endforeach()
target_link_libraries(cuda_test PRIVATE pjrt_api)
add_dependencies(cuda_test stub_cuda_driver stub_cuda_plugin)
target_link_options(cuda_test PRIVATE "-Wl,-rpath,${names}")
target_compile_definitions(cuda_test PRIVATE STUB_PLUGIN="${PROJECT_BINARY_DIR}/lib/libstub_cuda_plugin.so")
