# shellcheck shell=bash
# The fuzz build, and ./dev fuzz.

fuzz_folder=build/fuzz

# Usage: build_fuzzer FOLDER [CMAKE_OPTION]...
build_fuzzer() {
	local options=(-DCMAKE_C_COMPILER=clang -DBASALT_FUZZ=ON "${@:2}")
	grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$PWD" "$1/CMakeCache.txt" || options+=(--fresh -G Ninja)
	# shellcheck disable=SC2154 # scripts/install.sh sets them
	install_packages "${build_packages[@]}" "${fuzz_packages[@]}" &&
		cmake -S . -B "$1" --log-level=WARNING "${options[@]}" >/dev/null &&
		cmake --build "$1" --parallel "$(nproc)"
}

fuzz_briefly() {
	build_fuzzer "$fuzz_folder" &&
		ctest --test-dir "$fuzz_folder" --output-on-failure --no-tests=error --timeout 120 \
			--parallel "$(nproc)"
}

# Usage: report_coverage TARGET
report_coverage() {
	local folder=$fuzz_folder/coverage
	local program=$folder/basalt-fuzz counts=$folder/$1.profdata

	LLVM_PROFILE_FILE=$folder/$1.profraw "$program" --target="$1" -runs=0 \
		"$fuzz_folder/corpus/$1" 2>/dev/null
	llvm-profdata merge --output="$counts" "$folder/$1.profraw"
	llvm-cov show "$program" --instr-profile="$counts" --output-dir="$folder/$1"
	echo "The lines that $1 reaches; $folder/$1 shows each:"
	llvm-cov report "$program" --instr-profile="$counts" --ignore-filename-regex='tests/|\.h$' |
		awk '$1 ~ /\.c$/ && $8 > $9 { printf "%8s of %4d  %s\n", $10, $8, $1 }'
}

dev_fuzz() {
	local seconds=60 coverage=false targets=() failed=() target
	while (($#)); do
		case $1 in
		--seconds)
			[[ ${2-} =~ ^[1-9][0-9]*$ ]] || refuse "--seconds takes a number above 0"
			seconds=$2
			shift
			;;
		--coverage) coverage=true ;;
		*)
			[[ -f tests/fuzz/fuzz_$1.c ]] || refuse "there is no target '$1' in tests/fuzz"
			targets+=("$1")
			;;
		esac
		shift
	done
	((${#targets[@]})) || mapfile -t targets < <(basename -s .c tests/fuzz/fuzz_*.c | cut -d _ -f 2-)

	build_fuzzer "$fuzz_folder"
	! $coverage || build_fuzzer "$fuzz_folder/coverage" \
		-DCMAKE_C_FLAGS='-fprofile-instr-generate -fcoverage-mapping'
	for target in "${targets[@]}"; do
		echo "Fuzzing $target for $seconds s"
		mkdir -p "$fuzz_folder"/{corpus/"$target",findings}
		if ! "$fuzz_folder/basalt-fuzz" --target="$target" -max_total_time="$seconds" \
			-verbosity=0 -print_funcs=0 -print_final_stats=1 \
			-artifact_prefix="$fuzz_folder/findings/$target-" "$fuzz_folder/corpus/$target"; then
			failed+=("$target")
		elif $coverage; then
			report_coverage "$target"
		fi
	done
	if ((${#failed[@]})); then
		echo "dev: these targets found faults: ${failed[*]}; see $fuzz_folder/findings" >&2
		return 1
	fi
}
