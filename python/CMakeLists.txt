# Leaves a package that Python can import in build/python/sculler.
set(Python_EXECUTABLE "${SCULLER_PYTHON}")
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
if(NOT nanobind_DIR)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind CONFIG REQUIRED)

# From Python 3.12 on, one module serves every version.
set(package "${PROJECT_BINARY_DIR}/python/sculler")
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS native.cpp)
target_include_directories(_native PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(_native PRIVATE sculler)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
sculler_compile_options(_native)

file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/sculler" sculler/*.* sculler/_importer)
file(MAKE_DIRECTORY "${package}")
foreach(name ${files})
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/sculler/${name}" "${package}/${name}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${PROJECT_BINARY_DIR}/bin" "${package}/bin" SYMBOLIC)
