#!/usr/bin/env bash
# wheel.sh [PIP_OPTION...] builds a wheel from the last commit's Git URL, installs it into a new environment, and tests
# it from outside the checkout. PYTHON names the interpreter, and WHEEL_FOLDER a place to keep the wheel.
# TORCH_PYTHONS lists, between colons, environments of the same Python in which to test it with PyTorch too.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

"${PYTHON:-python3}" -m venv venv
# The compiler then sees the same relative paths on every run, so ccache has the objects of the last.
TMPDIR=$folder CCACHE_BASEDIR=$folder venv/bin/pip wheel --quiet --no-deps --config-settings build-dir=build/wheel "$@" \
    "git+file://$root@$(git -C "$root" rev-parse HEAD)"
[[ -z ${WHEEL_FOLDER:-} ]] || cp convoy_nn-*.whl "$WHEEL_FOLDER"
venv/bin/pip install --quiet convoy_nn-*.whl pytest

[[ $(venv/bin/convoy --version) == *"$(venv/bin/python -c 'import convoy; print(convoy.__version__)')"* ]]
venv/bin/convoy info "$root/tests/data/darknet/region/model.cfg" >/dev/null
ls venv/lib/python*/site-packages/convoy/{py.typed,_native.pyi,torch/functional.py} >/dev/null
venv/bin/python -B -m pytest -q -p no:cacheprovider "$root/tests/python/model_test.py"

venv/bin/pip install --quiet --no-deps --target package convoy_nn-*.whl
IFS=: read -ra pythons <<<"${TORCH_PYTHONS:-}"
for python in "${pythons[@]}"; do
    "$python" -c 'import torch; print("With PyTorch", torch.__version__)'
    PYTHONPATH=$folder/package "$python" -B -m pytest -q -p no:cacheprovider \
        "$root"/tests/python/{accelerate,compiler,docs,functions,fx_and_script,modules,threads}_test.py
done
