# One program, to link once. Each fuzz_NAME.c is a target.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz_targets PUBLIC rpc_server library)
# The other builds only list the files, for clang-tidy.
if(NOT BASALT_FUZZ)
	return()
endif()

# Without its main(), since the harness starts the reactors first.
execute_process(COMMAND ${CMAKE_C_COMPILER} --print-runtime-dir
	OUTPUT_VARIABLE runtimes OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(libfuzzer clang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR} HINTS ${runtimes} REQUIRED)

add_executable(basalt-fuzz)
set_target_properties(basalt-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(basalt-fuzz PRIVATE fuzz_targets ${libfuzzer} stdc++)
# See stand_ins.c.
target_link_options(basalt-fuzz PRIVATE
	LINKER:--wrap=rpc_invoke,--wrap=log_write,--wrap=openlog,--wrap=worker_run_await)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
	cmake_path(GET source STEM name)
	string(REGEX REPLACE "^fuzz_" "" name ${name})
	add_test(NAME ${name} COMMAND basalt-fuzz --target=${name} --brief)
endforeach()
