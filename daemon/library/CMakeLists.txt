# What `cmake --install` gives: the programs, libbasalt.a, its headers and its pkg-config file.
set(stage ${CMAKE_CURRENT_BINARY_DIR})
get_property(folders GLOBAL PROPERTY basalt_libraries)
list(REMOVE_ITEM folders rpc_server)
list(APPEND folders api)

# The folders become one object of machine code. So it is optimised as a whole, as the daemon is,
# and yet links with any compiler; and names that no public header has can be made private.
list(TRANSFORM folders REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE)
	set(optimise_whole ${CMAKE_C_COMPILE_OPTIONS_IPO} -fno-semantic-interposition)
	if(CMAKE_C_COMPILER_ID STREQUAL GNU)
		list(APPEND optimise_whole -flinker-output=nolto-rel)
	endif()
endif()
add_custom_command(OUTPUT ${stage}/public-names.txt
	COMMAND ${CMAKE_COMMAND} "-DROOTS=${PROJECT_SOURCE_DIR}/daemon$<SEMICOLON>${generated}"
		-DSTAGE=${stage} -P ${CMAKE_CURRENT_SOURCE_DIR}/stage_headers.cmake
	DEPENDS api stage_headers.cmake
	DEPFILE ${stage}/headers.d
	VERBATIM)
add_custom_target(public_headers DEPENDS ${stage}/public-names.txt)
add_custom_command(OUTPUT ${stage}/libbasalt.a
	COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -fPIC ${optimise_whole} -o basalt.o
		-Wl,--whole-archive ${archives}
	COMMAND ${CMAKE_OBJCOPY} --keep-global-symbols=public-names.txt basalt.o
	COMMAND ${CMAKE_COMMAND} -E rm -f libbasalt.a
	COMMAND ${CMAKE_AR} rcs libbasalt.a basalt.o
	DEPENDS ${folders} public_headers ${stage}/public-names.txt
	COMMENT "Linking libbasalt.a"
	VERBATIM)
add_custom_target(libbasalt ALL DEPENDS ${stage}/libbasalt.a)

# The archive is static, so its users link whatever the folders do.
foreach(folder ${folders} dpdk)
	get_target_property(needs ${folder} INTERFACE_LINK_LIBRARIES)
	foreach(need ${needs})
		if(need MATCHES "^PkgConfig::(.+)")
			list(APPEND pc_requires ${CMAKE_MATCH_1})
		elseif(need MATCHES "^-Wl,")
			list(APPEND pc_libs ${need})
		elseif(need AND NOT TARGET ${need})
			list(APPEND pc_libs -l${need})
		endif()
	endforeach()
endforeach()
list(TRANSFORM dpdk_INCLUDE_DIRS PREPEND "-isystem " OUTPUT_VARIABLE pc_cflags)
foreach(folder ${dpdk_LIBRARY_DIRS})
	list(PREPEND pc_libs -L${folder})
endforeach()
if(BASALT_SANITIZE)
	list(APPEND pc_cflags -fsanitize=address,undefined)
	list(APPEND pc_libs -fsanitize=address,undefined)
elseif(BASALT_SANITIZE_THREADS)
	list(APPEND pc_cflags -fsanitize=thread)
	list(APPEND pc_libs -fsanitize=thread)
endif()
# For programs of the tree that use it as outsiders do, which also spares them a link of it all.
add_library(staged_library INTERFACE)
add_dependencies(staged_library libbasalt)
target_include_directories(staged_library INTERFACE ${stage}/include)
target_include_directories(staged_library SYSTEM INTERFACE ${dpdk_INCLUDE_DIRS})
list(TRANSFORM pc_requires PREPEND PkgConfig:: OUTPUT_VARIABLE required)
target_link_libraries(staged_library INTERFACE ${stage}/libbasalt.a ${pc_libs} ${required})

foreach(field pc_requires pc_libs pc_cflags)
	list(REMOVE_DUPLICATES ${field})
	list(JOIN ${field} " " ${field})
endforeach()
# Relative to the file itself, so that the prefix may be chosen at installation, or moved.
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
	${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(basalt.pc.in basalt.pc @ONLY)

# The examples are compiled here too, so that the project's warnings and lint reach them.
file(CONFIGURE OUTPUT in-tree/basalt/basalt.h CONTENT "#include \"library/basalt.h\"\n")
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.c)
add_library(examples OBJECT ${examples})
target_include_directories(examples PRIVATE ${stage}/in-tree)
target_link_libraries(examples PRIVATE library)

install(TARGETS basaltd basalt-perf)
install(FILES ${stage}/libbasalt.a TYPE LIB)
install(FILES ${stage}/basalt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(DIRECTORY ${stage}/include/basalt TYPE INCLUDE)
