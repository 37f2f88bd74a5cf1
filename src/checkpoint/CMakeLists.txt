find_package(nlohmann_json REQUIRED)
sculler_folder(checkpoint USES imported cluster LIBRARIES nlohmann_json::nlohmann_json HOT adapters.cpp)
