add_library(fulltilt SHARED)
add_library(fulltilt::fulltilt ALIAS fulltilt)
target_compile_features(fulltilt PUBLIC cxx_std_20)
target_include_directories(fulltilt PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(fulltilt PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                    LINKER:--gc-sections LINKER:--as-needed)
set_property(TARGET fulltilt PROPERTY LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(fulltilt PROPERTIES VERSION ${PROJECT_VERSION}
                                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# For tests and benchmarks that call what the library does not export. A program links one of these in place of the
# library, never beside it. From the archive fulltilt_internal, the linker takes only the modules that are used.
add_library(fulltilt_internal STATIC EXCLUDE_FROM_ALL)
target_include_directories(fulltilt_internal PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_options(fulltilt_internal INTERFACE LINKER:--gc-sections LINKER:--as-needed)
# fulltilt_objects links every module ahead of the program's own objects. The linker keeps the first copy of an inline
# function, so the library's optimised or sanitized copy wins over a test's plain one.
add_library(fulltilt_objects INTERFACE)
target_link_libraries(fulltilt_objects INTERFACE fulltilt_internal)

fulltilt_module(core LINKS Threads::Threads external::isal)
fulltilt_module(graph USES core)
fulltilt_module(transforms USES core graph)
fulltilt_module(backend USES core graph LINKS Threads::Threads)
fulltilt_module(ranks USES core graph backend LINKS ${CMAKE_DL_LIBS})
if(TARGET external::open_mpi_header)
  add_subdirectory(mpi_shim)
  target_compile_definitions(fulltilt_ranks PRIVATE FULLTILT_MPI_SHIM="$<TARGET_FILE_NAME:fulltilt_mpi_shim>")
else()
  target_compile_definitions(fulltilt_ranks PRIVATE FULLTILT_MPI_SHIM="")
endif()
fulltilt_module(backend/reference USES core graph backend)
fulltilt_module(hlo USES core graph transforms backend backend/reference LINKS external::protozero)
fulltilt_module(backend/pjrt USES core graph transforms backend LINKS external::pjrt)
fulltilt_module(device USES core ranks backend backend/cpu backend/pjrt backend/reference cost
                LINKS ${CMAKE_DL_LIBS})
if(FULLTILT_CPU_BACKEND)
  fulltilt_module(backend/cpu/lowering USES core graph transforms)
  fulltilt_module(backend/cpu/codegen USES core graph backend/cpu/lowering LINKS external::llvm Threads::Threads)
  fulltilt_module(backend/cpu/runtime USES core graph backend backend/cpu/lowering backend/cpu/codegen
                  LINKS external::onednn OpenMP::OpenMP_CXX Threads::Threads)
  fulltilt_module(backend/cpu USES core backend backend/cpu/lowering backend/cpu/codegen backend/cpu/runtime
                  LINKS OpenMP::OpenMP_CXX)
  target_compile_definitions(fulltilt_device PRIVATE FULLTILT_CPU_BACKEND)
else()
  # This build is meant to be small, and a third of it would be the names of symbols that it does not export.
  target_link_options(fulltilt PRIVATE $<$<CONFIG:Release>:LINKER:--strip-all>)
endif()
fulltilt_module(formats USES core
                LINKS external::zip HDF5::HDF5 ZLIB::ZLIB nlohmann_json::nlohmann_json external::protozero external::isal
                      external::fast_float external::jpeg external::spng external::webp external::webpdemux
                      external::tiff external::gif external::utf8proc)
if(FULLTILT_POINTER_CHECKS)
  target_compile_options(fulltilt_formats PRIVATE -fsanitize=${FULLTILT_POINTER_CHECKS})
endif()
fulltilt_module(data USES core formats LINKS nlohmann_json::nlohmann_json Threads::Threads)
fulltilt_module(nn USES core graph)
fulltilt_module(models USES core formats data nn LINKS ZLIB::ZLIB nlohmann_json::nlohmann_json)
fulltilt_module(cost USES core graph backend)
fulltilt_module(profile USES core graph backend formats cost LINKS nlohmann_json::nlohmann_json external::protozero)
fulltilt_module(step USES core graph transforms backend hlo device formats data nn models cost profile
                LINKS nlohmann_json::nlohmann_json)
fulltilt_module(state USES core backend backend/reference data nn models step)
fulltilt_module(plan USES core ranks device formats data nn models cost profile step LINKS nlohmann_json::nlohmann_json)
fulltilt_module(store USES core ranks formats data nn models cost profile step plan
                LINKS ZLIB::ZLIB nlohmann_json::nlohmann_json)
fulltilt_module(train USES core backend ranks device data nn models cost profile step state plan store
                LINKS nlohmann_json::nlohmann_json)
fulltilt_module(recipes USES core ranks formats data models profile step store train LINKS nlohmann_json::nlohmann_json)
fulltilt_module(check USES core graph transforms backend backend/reference device)

# The fuzzers link the modules above instead of the library.
option(FULLTILT_FUZZ "Build the fuzz targets with libFuzzer, which needs Clang" OFF)
if(FULLTILT_FUZZ)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fuzz ${PROJECT_BINARY_DIR}/tests/fuzz)
endif()
