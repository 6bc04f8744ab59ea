set(BASALT_FIO_SOURCE "" CACHE PATH "The source of fio, after ./configure, for the fio engine")
if(NOT EXISTS "${BASALT_FIO_SOURCE}/config-host.h")
	message(STATUS "Leaving out the fio engine: BASALT_FIO_SOURCE names no configured source of "
		"fio (./dev build fetches one)")
	return()
endif()

set(version_script ${BASALT_FIO_SOURCE}/FIO-VERSION-GEN)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_script})
file(STRINGS ${version_script} fio_release REGEX "^DEF_VER=")
string(REPLACE "DEF_VER=" "" fio_release "${fio_release}")

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(basalt-fio MODULE ${sources})
target_link_libraries(basalt-fio PRIVATE library)
# Only these files see fio's headers, whose names would hide some of the system's.
set_source_files_properties(engine.c options.c PROPERTIES
	COMPILE_OPTIONS "-isystem${BASALT_FIO_SOURCE}"
	COMPILE_DEFINITIONS "FIO_RELEASE=\"${fio_release}\"")
# fio unloads an engine with its last job, which may leave our threads or exit handler behind.
target_link_options(basalt-fio PRIVATE
	LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(basalt-fio PROPERTIES
	LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
	LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

install(TARGETS basalt-fio DESTINATION ${CMAKE_INSTALL_LIBDIR})
