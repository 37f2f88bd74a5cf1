find_package(nlohmann_json REQUIRED)

sculler_folder(cuda USES lower nn LIBRARIES nlohmann_json::nlohmann_json TEST_USES runtime)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
sculler_embed(sculler_cuda kernels ${kernels})
