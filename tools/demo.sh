#!/usr/bin/env bash
# tools/demo.sh [CMAKE_OPTION...] installs what is missing, builds, and runs a detector on a clip, dense and sparse.
# With CONVOY_DATA it uses a real model and clip, and otherwise makes its own. The results are in build/demo.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

install_build_packages
configure "$@"
build convoy
python3 -B tools/demo/demo.py "build/$preset/bin/convoy" build/demo
