# The command but for its `main`, which Python links too.
file(GLOB sources CONFIGURE_DEPENDS *.cpp flags/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(fulltilt_command STATIC ${sources})
fulltilt_unite(fulltilt_command)
set_target_properties(fulltilt_command PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(fulltilt_command PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(fulltilt_command PRIVATE FULLTILT_VERSION="${PROJECT_VERSION}")
target_link_libraries(fulltilt_command PUBLIC fulltilt PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

add_executable(fulltilt_cli main.cpp)
set_target_properties(fulltilt_cli PROPERTIES OUTPUT_NAME fulltilt)
target_link_libraries(fulltilt_cli PRIVATE fulltilt_command)
