cmake_minimum_required(VERSION 3.22)
project(fulltilt VERSION 0.1.0 DESCRIPTION "Trains neural networks with the device kept busy" LANGUAGES C CXX)

option(FULLTILT_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(FULLTILT_CPU_BACKEND "Build the cpu back end, which needs LLVM and oneDNN" ON)
option(FULLTILT_PORTABLE "Link for a wheel that runs on other systems" OFF)
option(FULLTILT_UNITY "Compile each folder as one file: much faster from cold, and slower after an edit" ON)
option(FULLTILT_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
set(FULLTILT_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Modules.cmake)

add_subdirectory(src)
add_subdirectory(cli)
if(FULLTILT_PORTABLE)
  include(cmake/Portable.cmake)
endif()
include(cmake/Install.cmake)

# scikit-build-core sets SKBUILD when it builds a wheel.
if(SKBUILD)
  add_subdirectory(python)
endif()

if(FULLTILT_BUILD_TESTS AND FULLTILT_CPU_BACKEND)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
  # Python cannot load a sanitized library unless the sanitizer's runtime is preloaded.
  if(NOT FULLTILT_SANITIZERS AND NOT SKBUILD)
    add_subdirectory(python)
  endif()
endif()
