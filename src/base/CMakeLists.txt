find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
sculler_folder(base LIBRARIES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(sculler_base PRIVATE SCULLER_WHEELS="$<$<NOT:$<BOOL:${SCULLER_RELEASE}>>:${SCULLER_WHEELS}>")
