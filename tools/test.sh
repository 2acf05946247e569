#!/usr/bin/env bash
# tools/test.sh [CMAKE_OPTION...] installs what is missing, builds everything and runs the tests.
# Tests that need a GPU, or the real models and clips under CONVOY_DATA, are skipped without them.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

install_build_packages
install_packages mesa-vulkan-drivers vulkan-validationlayers
if [[ -z ${CONVOY_ONNX_PYTHON:-} ]]; then
    make_venv onnx-venv tests/onnx/requirements.txt
    export CONVOY_ONNX_PYTHON=$venv/bin/python
fi
configure_with_python "$@"
build all
ctest --preset "$preset" --no-tests=error
