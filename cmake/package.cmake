# sculler::sculler: every folder in one shared library, so that a user's program needs none of their dependencies'
# headers. It serves find_package(sculler) once installed, and FetchContent as it is.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

list(TRANSFORM sculler_folders PREPEND sculler_ OUTPUT_VARIABLE folder_targets)
add_library(sculler SHARED)
add_library(sculler::sculler ALIAS sculler)
foreach(target ${folder_targets})
  target_sources(sculler PRIVATE $<TARGET_OBJECTS:${target}>)
endforeach()
target_link_libraries(sculler PRIVATE sculler_cli)
target_include_directories(sculler PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_compile_features(sculler PUBLIC cxx_std_20)
# Programs are promised their source, and not their binaries.
set_target_properties(sculler PROPERTIES SOVERSION ${PROJECT_VERSION} LINKER_LANGUAGE CXX
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/sculler")
write_basic_package_version_file(sculler-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS sculler EXPORT sculler)
install(TARGETS sculler_command)
install(TARGETS sculler_parquet LIBRARY DESTINATION lib)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT sculler NAMESPACE sculler:: FILE sculler-config.cmake DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/sculler-config-version.cmake" DESTINATION "${package_folder}")
