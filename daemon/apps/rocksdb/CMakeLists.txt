# The adapter is a client of the installed library: it sees only the staged headers and archive.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)

add_library(basalt-rocksdb STATIC file_system.cc)
target_link_libraries(basalt-rocksdb PUBLIC staged_library PkgConfig::rocksdb)

configure_file(rocksdb.h in-tree/basalt/rocksdb.h COPYONLY)
target_include_directories(basalt-rocksdb INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/in-tree)
# The tests build the example as its users do. It is listed here for clang-tidy.
add_library(rocksdb_example OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/rocksdb_counter.cc)
target_link_libraries(rocksdb_example PRIVATE basalt-rocksdb)

configure_file(basalt-rocksdb.pc.in basalt-rocksdb.pc @ONLY)
install(TARGETS basalt-rocksdb)
install(FILES rocksdb.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/basalt)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/basalt-rocksdb.pc
	DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
