#!/usr/bin/env bash
# tools/lint.sh [FILE...] checks format, includes, Python, shell scripts and clang-tidy, on the files or on all.
# Paths are from the repository's root. CONVOY_PRESET names the build whose flags clang-tidy uses.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
install_packages git clang-format clang-tidy libomp-dev shellcheck python3

code=() sources=() python=() typed=() scripts=()
while IFS= read -r -d '' file; do
    [[ -f $file ]] || continue
    case $file in
    *.cpp | *.c) code+=("$file") sources+=("$file") ;;
    *.hpp | *.h | *.cu | *.cuh | *.inl) code+=("$file") ;;
    tests/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed+=("$file") ;;
    *.sh | .ci/*) scripts+=("$file") ;;
    esac
done < <(git ls-files -z --cached --others --exclude-standard -- "$@")
if ((${#code[@]} + ${#python[@]} + ${#scripts[@]} == 0)); then
    echo "lint: no code among: $*" >&2
    exit 2
fi

failed=()
check() {
    echo "== $1"
    "${@:2}" || failed+=("$1")
}

if ((${#code[@]})); then
    check clang-format clang-format --dry-run --Werror "${code[@]}"
    check includes python3 tools/checks/includes.py "${code[@]}"
fi
if ((${#scripts[@]})); then
    # SC2119 objects to a function whose arguments are optional.
    check shellcheck shellcheck --external-sources --source-path=SCRIPTDIR:tools --exclude=SC2119 "${scripts[@]}"
fi
if ((${#python[@]})); then
    make_venv venv tools/checks/requirements.txt
    check "ruff check" "$venv/bin/ruff" check --quiet "${python[@]}"
    check "ruff format" "$venv/bin/ruff" format --quiet --diff "${python[@]}"
    if ((${#typed[@]})); then
        check mypy "$venv/bin/mypy" --disallow-untyped-defs --ignore-missing-imports "${typed[@]}"
    fi
fi
if ((${#sources[@]})); then
    if [[ -z ${CONVOY_PRESET:-} && ! -e build/$preset && -e build/cpu ]]; then
        preset=cpu
    fi
    cmake --preset "$preset" >/dev/null
    check clang-tidy python3 tools/checks/tidy.py "build/$preset" "${sources[@]}"
fi

if ((${#failed[@]})); then
    echo "lint failed: ${failed[*]}" >&2
    exit 1
fi
echo "lint passed"
