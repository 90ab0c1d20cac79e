find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(fulltilt_tests ${sources})
target_include_directories(fulltilt_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fulltilt_tests PRIVATE fulltilt GTest::gmock GTest::gtest rapidcheck fmt::fmt ZLIB::ZLIB
                                             nlohmann_json::nlohmann_json)
# The tests' own code is not worth optimising, and builds in half the time without.
target_compile_options(fulltilt_tests PRIVATE -O0)

add_test(NAME unit COMMAND fulltilt_tests --gtest_brief=1)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(isa avx2 sse2)
    add_test(NAME kernels-${isa} COMMAND fulltilt_tests --gtest_brief=1 "--gtest_filter=*Agreement*/cpu*:Cpu*")
    set_tests_properties(kernels-${isa} PROPERTIES ENVIRONMENT FULLTILT_CPU_ISA=${isa})
  endforeach()
endif()
