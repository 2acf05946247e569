#!/usr/bin/env bash
# pytest.sh FILE [PYTEST_OPTION...] runs tests in CONVOY_ONNX_PYTHON, or else python3. Status 77 means skipped: no Python
# is named and python3 lacks what requirements.txt lists, or every test lacked something.
set -euo pipefail
python=${CONVOY_ONNX_PYTHON:-python3}
if ! "$python" -c 'import onnx, onnxruntime, pytest' 2>/dev/null; then
    echo "$python lacks the packages of tests/onnx/requirements.txt; CONVOY_ONNX_PYTHON names another"
    [[ -n ${CONVOY_ONNX_PYTHON:-} ]] || exit 77
    exit 1
fi
# Thousands of short-lived files make a busy disk the slowest part.
if [[ -z ${TMPDIR:-} && -w /dev/shm ]]; then
    export TMPDIR=/dev/shm
fi
report=$(mktemp)
trap 'rm -f "$report"' EXIT
"$python" -B -m pytest -q -rsf -p no:cacheprovider "$@" | tee "$report"
tail -n 1 "$report" | grep -q passed || exit 77
