# shellcheck shell=bash
# The CMake builds.

source scripts/fio_source.sh

# Usage: configure FOLDER ON|OFF (the sanitizers) [CMAKE_OPTION]...
configure() {
	local cache=$1/CMakeCache.txt options=(-DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=ON)
	# A folder that plain CMake made keeps its generator, unless the checkout has moved since.
	grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$PWD" "$cache" || options+=(--fresh -G Ninja)
	[[ ! -d $fio_source ]] || options+=(-DBASALT_FIO_SOURCE="$PWD/$fio_source")
	cmake -S . -B "$1" --log-level=WARNING "${options[@]}" -DBASALT_SANITIZE="$2" "${@:3}" >/dev/null
}

build_release() {
	configure build OFF
	cmake --build build --parallel "$(nproc)"
}

build_sanitized() {
	configure build/sanitize ON
	cmake --build build/sanitize --parallel "$(nproc)"
}

build_threads() {
	configure build/threads OFF -DBASALT_SANITIZE_THREADS=ON
	cmake --build build/threads --parallel "$(nproc)"
}

# The generated headers and the compilation database, which clang-tidy reads.
generate_sources() {
	configure build OFF
	cmake --build build --target public_headers
}
