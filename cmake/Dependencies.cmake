# Everything here comes from the system's packages; tools/setup installs them.
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

# The CMake packages of these two ask for programs and headers that we do not need: libzip's tools, and OpenCL.
function(fulltilt_find_library target library header)
  find_library(FULLTILT_${library}_LIBRARY ${library} REQUIRED)
  find_path(FULLTILT_${library}_INCLUDE_DIR ${header} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${FULLTILT_${library}_LIBRARY}
                                             INTERFACE_INCLUDE_DIRECTORIES ${FULLTILT_${library}_INCLUDE_DIR})
endfunction()
fulltilt_find_library(external::zip zip zip.h)
fulltilt_find_library(external::onednn dnnl oneapi/dnnl/dnnl.hpp)

# LLVM is linked statically and hidden, because a process may hold other copies of it: JAX and PyTorch bring their own.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
llvm_map_components_to_libnames(llvm_libraries orcjit nativecodegen scalaropts instcombine)
add_library(external::llvm INTERFACE IMPORTED)
target_include_directories(external::llvm INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(external::llvm INTERFACE ${llvm_libraries})
