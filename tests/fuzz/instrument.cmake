# The flags of the fuzz build, for every folder.
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
	message(FATAL_ERROR "BASALT_FUZZ needs libFuzzer; configure with -DCMAKE_C_COMPILER=clang")
endif()

set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)
set(CMAKE_C_FLAGS_RELEASE "-O1 -gline-tables-only")
# Tasks tell AddressSanitizer of their stacks if this is defined, which Clang leaves undone.
add_compile_definitions(__SANITIZE_ADDRESS__)
# The depth of the stack means nothing where each task has its own.
add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
	-fno-omit-frame-pointer -fno-sanitize-coverage=stack-depth
	-fsanitize-coverage-ignorelist=${CMAKE_CURRENT_LIST_DIR}/unguided.txt)
add_link_options(-fsanitize=address,undefined)
