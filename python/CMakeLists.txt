# The extension fulltilt._native, and the package around it, which imports with PYTHONPATH=<build folder>/python.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "Fulltilt needs Python 3.10 or later, with its headers. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp native/*.h)
nanobind_add_module(fulltilt_python NB_STATIC STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
fulltilt_unite(fulltilt_python)
# nanobind's own sources are not held to our warnings, and tools/lint.py checks whatever has a compile command.
get_target_property(nanobind_library fulltilt_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)
set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(package ${CMAKE_CURRENT_BINARY_DIR}/fulltilt)
set_target_properties(fulltilt_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_definitions(fulltilt_python PRIVATE FULLTILT_VERSION="${PROJECT_VERSION}")
target_link_libraries(fulltilt_python PRIVATE fulltilt fulltilt_command fmt::fmt)

if(SKBUILD)
  set_target_properties(fulltilt_python PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS fulltilt_python LIBRARY DESTINATION .)
  return()
endif()

# Links rather than copies, so that an edit needs no build. The old ones go first, in case their files have.
file(GLOB_RECURSE old_files ${package}/*.py ${package}/*.pyi ${package}/*.typed)
if(old_files)
  file(REMOVE ${old_files})
endif()
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} fulltilt/*.py fulltilt/*.pyi
     fulltilt/*.typed)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()
# The command, where the wheel has it.
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fulltilt ${package}/bin/fulltilt SYMBOLIC)
