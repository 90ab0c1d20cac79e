add_executable(time_fulltilt time_fulltilt.cpp)
target_link_libraries(time_fulltilt PRIVATE fulltilt CLI11::CLI11 fmt::fmt)
add_executable(time_input time_input.cpp)
target_link_libraries(time_input PRIVATE fulltilt fmt::fmt)
