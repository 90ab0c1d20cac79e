add_executable(time_fulltilt time_fulltilt.cpp)
target_link_libraries(time_fulltilt PRIVATE fulltilt CLI11::CLI11 fmt::fmt)
