# Each example checks its own result, and is a test.
file(GLOB examples CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE fulltilt)
  add_test(NAME example-${name} COMMAND example_${name})
  set_tests_properties(example-${name} PROPERTIES ENVIRONMENT FULLTILT_CACHE=)
endforeach()
