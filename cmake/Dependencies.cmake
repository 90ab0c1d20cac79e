# tools/setup installs everything here.
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_path(FULLTILT_PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)

# The CMake packages of these two ask for programs and headers that we do not need: libzip's tools, and OpenCL.
function(fulltilt_find_library target library header)
  find_library(FULLTILT_${library}_LIBRARY ${library} REQUIRED)
  find_path(FULLTILT_${library}_INCLUDE_DIR ${header} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${FULLTILT_${library}_LIBRARY}
                                             INTERFACE_INCLUDE_DIRECTORIES ${FULLTILT_${library}_INCLUDE_DIR})
endfunction()
fulltilt_find_library(external::zip zip zip.h)

# No package of the system's has PJRT's header, so it comes from the wheel of OpenXLA's CPU plugin.
file(GLOB wheel_include_dirs ${PROJECT_SOURCE_DIR}/.venv/lib/python3*/site-packages/xla_plugins/xla_cpu_pjrt/include)
find_path(FULLTILT_PJRT_INCLUDE_DIR pjrt_c_api.h HINTS ${wheel_include_dirs} REQUIRED)
# Its table of functions names each member after its type, which GCC accepts in C++ only if the type is qualified.
file(READ ${FULLTILT_PJRT_INCLUDE_DIR}/pjrt_c_api.h pjrt_header)
string(REPLACE "(fn_type) fn_type* fn_type" "(fn_type) ::fn_type* fn_type" pjrt_header "${pjrt_header}")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/pjrt/pjrt_c_api.h CONTENT "@pjrt_header@" @ONLY)
add_library(external::pjrt INTERFACE IMPORTED)
target_include_directories(external::pjrt INTERFACE ${PROJECT_BINARY_DIR}/pjrt ${FULLTILT_PROTOZERO_INCLUDE_DIR})
target_link_libraries(external::pjrt INTERFACE ${CMAKE_DL_LIBS} Threads::Threads)

if(NOT FULLTILT_CPU_BACKEND)
  return()
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
fulltilt_find_library(external::onednn dnnl oneapi/dnnl/dnnl.hpp)

# LLVM is linked statically and hidden, because a process may hold other copies of it: JAX and PyTorch bring their own.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
llvm_map_components_to_libnames(llvm_libraries orcjit nativecodegen scalaropts instcombine)
add_library(external::llvm INTERFACE IMPORTED)
target_include_directories(external::llvm INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(external::llvm INTERFACE ${llvm_libraries})
