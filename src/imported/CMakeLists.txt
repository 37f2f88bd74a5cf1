find_package(nlohmann_json REQUIRED)
sculler_folder(imported USES nn io LIBRARIES nlohmann_json::nlohmann_json)
