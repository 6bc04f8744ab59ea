# shellcheck shell=bash
# The checks of ./dev lint. All of them run, so that one pass shows every finding.

# Python that the tools do not find, since its name does not end in .py.
python_programs=(packaging/launcher.py.in systemd/basalt-setup)

# Usage: source_files FIND_TEST...
source_files() {
	find . \( -path './.*' -o -path './build*' \) -prune -o -type f \( "$@" \) -print0 | sort -z
}

lint_clang_format() {
	source_files -name '*.[ch]' -o -name '*.cc' | xargs -0 clang-format --dry-run --Werror
}

lint_clang_tidy() {
	# The compilation database holds GCC's flags, some of which Clang does not know. Most of the
	# time goes to the few functions whose paths the analyzer cannot exhaust, hence its limit.
	source_files -name '*.c' -o -name '*.cc' |
		xargs -0 -n 1 -P "$(nproc)" clang-tidy -p build --quiet \
			--extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=50000} \
			--extra-arg=-Wno-unknown-warning-option \
			--extra-arg=-Wno-ignored-optimization-argument 2>&1 |
		sed -E '/^[0-9]+ warnings? generated\.$/d'
}

lint_ruff_check() {
	.venv/bin/ruff check --quiet . "${python_programs[@]}"
}

lint_ruff_format() {
	.venv/bin/ruff format --quiet --diff . "${python_programs[@]}"
}

lint_mypy() {
	.venv/bin/mypy --no-error-summary &&
		MYPYPATH=packaging .venv/bin/mypy --no-error-summary --scripts-are-modules \
			"${python_programs[@]}" packaging/*.py
}

lint_shellcheck() {
	source_files -name '*.sh' -o -executable -exec grep -qE '^#!.*(/| )(ba)?sh$' {} ';' |
		xargs -0 shellcheck --external-sources .ci/run
}

lint_generated_files() {
	.venv/bin/python -B rpc/schema/generate.py --check
}

lint_all() {
	local check failed=()
	for check in clang_format ruff_check ruff_format mypy shellcheck generated_files clang_tidy; do
		echo "Checking ${check//_/ }"
		"lint_$check" || failed+=("$check")
	done
	if ((${#failed[@]})); then
		echo "dev: these checks failed: ${failed[*]}" >&2
		return 1
	fi
	echo "All checks passed"
}
