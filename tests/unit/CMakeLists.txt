pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# One program, to link once. Each test_NAME.c is a suite, which runs in a process of its own.
file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB suites CONFIGURE_DEPENDS test_*.c)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE rpc_server library ssd_model PkgConfig::cmocka)
foreach(source ${suites})
	cmake_path(GET source STEM name)
	string(REGEX REPLACE "^test_" "" name ${name})
	add_test(NAME ${name} COMMAND unit_tests ${name})
	if(BASALT_SANITIZE_THREADS)
		# tests/support/builds.py explains the options.
		set_tests_properties(${name} PROPERTIES
			TIMEOUT 600 ENVIRONMENT TSAN_OPTIONS=io_sync=0:halt_on_error=1)
	endif()
endforeach()
