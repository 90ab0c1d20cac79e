# Lets the library link HDF5 statically, and load on an older glibc than it was built on. See portable.c.
target_sources(fulltilt PRIVATE ${CMAKE_CURRENT_LIST_DIR}/portable.c)
target_link_options(fulltilt PRIVATE LINKER:--wrap=arc4random,--wrap=stdout,--wrap=stderr)
