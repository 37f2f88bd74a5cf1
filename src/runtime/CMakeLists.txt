
find_path(PROTOZERO_INCLUDE protozero/pbf_writer.hpp REQUIRED)

add_library(pjrt_api INTERFACE)
target_include_directories(pjrt_api SYSTEM INTERFACE "${SCULLER_WHEELS}/xla_plugins/xla_cpu_pjrt/include"
                           ${PROTOZERO_INCLUDE})
target_link_libraries(pjrt_api INTERFACE ${CMAKE_DL_LIBS})
# PJRT's argument structs are filled by name, and the rest of their fields are meant to be zero. Its header gives
# struct members the names of their types, which GCC refuses unless it is permissive.
target_compile_options(pjrt_api INTERFACE -Wno-missing-field-initializers -fpermissive)

sculler_folder(runtime USES cpu cuda)
sculler_embed(sculler_runtime requirements "${PROJECT_SOURCE_DIR}/deps/wheels.txt" "${PROJECT_SOURCE_DIR}/deps/tpu.txt"
              "${PROJECT_SOURCE_DIR}/deps/cuda-compiler.txt" "${PROJECT_SOURCE_DIR}/deps/cuda-libraries.txt"
              "${PROJECT_SOURCE_DIR}/deps/cuda12-pinned.txt")
target_link_libraries(sculler_runtime PRIVATE pjrt_api)

if(SCULLER_TESTS)
  target_link_libraries(runtime_test PRIVATE pjrt_api)
  add_subdirectory("${PROJECT_SOURCE_DIR}/tests/strict_plugin" strict_plugin)
  add_subdirectory("${PROJECT_SOURCE_DIR}/tests/stub_cuda" stub_cuda)
  add_subdirectory("${PROJECT_SOURCE_DIR}/tests/libtpu" libtpu)
endif()
