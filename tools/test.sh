#!/usr/bin/env bash
# tools/test.sh [CMAKE_OPTION...] installs what is missing, builds everything and runs the tests.
# Tests that need a GPU, or the real models and clips under CONVOY_DATA, are skipped without them.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

install_build_packages
install_packages mesa-vulkan-drivers vulkan-validationlayers
configure_with_python "$@"
build all
ctest --preset "$preset" --no-tests=error
