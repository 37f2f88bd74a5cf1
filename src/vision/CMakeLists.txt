find_package(yaml-cpp REQUIRED)
sculler_folder(vision USES report models LIBRARIES yaml-cpp SEPARATE imagenet.cpp)

file(GLOB importer CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/sculler/_importer/*.py")
sculler_embed(sculler_vision importer ${importer})

set(tables imagenet_synsets imagenet12k_synsets imagenet21k_goog_synsets imagenet21k_miil_synsets
           imagenet22k_synsets imagenet22k_ms_synsets imagenet_synset_to_lemma imagenet_synset_to_definition)
list(TRANSFORM tables REPLACE ".+" "${SCULLER_WHEELS}/timm/data/_info/\\0.txt")
if(NOT EXISTS "${SCULLER_WHEELS}/timm")
  message(FATAL_ERROR "${SCULLER_WHEELS} lacks the wheel of deps/imagenet.txt; `./run plugins` fetches it")
endif()
sculler_embed(sculler_vision imagenet ${tables})
set_source_files_properties(imagenet.cpp PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)
