#!/usr/bin/env bash
# tests/fuzz/run.sh [SECONDS [PARSER...]] builds the fuzzer in build/fuzz and runs it on each parser in turn, for ten
# minutes by default. A later run goes on from the inputs that earlier ones kept. CXX names another Clang.
set -euo pipefail
source "$(dirname "$0")/../../tools/setup.sh"
seconds=${1:-600}
parsers=("${@:2}")
((${#parsers[@]})) || parsers=(cfg weights onnx npy y4m profile truth)
folder=build/fuzz

install_packages clang libclang-rt-dev llvm cmake ninja-build nlohmann-json3-dev libprotozero-dev
make_venv onnx-venv tests/onnx/requirements.txt
CXX=${CXX:-clang++} cmake -S tests/fuzz/fuzzer -B $folder -G Ninja >/dev/null
cmake --build $folder --parallel "$jobs"
"$venv/bin/python" -B tests/fuzz/seeds.py $folder/seeds

if [[ -z ${TMPDIR:-} && -w /dev/shm ]]; then
    export TMPDIR=/dev/shm
fi
# Stacks of allocations, and libFuzzer's entropic schedule, would take over half of the time.
export ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=64 UBSAN_OPTIONS=print_stacktrace=1
TIMEFORMAT='%U s user, %S s system'
status=0
for parser in "${parsers[@]}"; do
    echo "== $parser"
    mkdir -p "$folder/corpus/$parser"
    log=$folder/$parser.log
    if time CONVOY_FUZZ_PARSER=$parser $folder/convoy-fuzz -max_total_time="$seconds" -max_len=4096 -entropic=0 \
        -timeout=10 -malloc_limit_mb=32 -rss_limit_mb=1024 -dict="$folder/seeds/$parser.dict" \
        -artifact_prefix="$folder/$parser-" "$folder/corpus/$parser" "$folder/seeds/$parser" >"$log" 2>&1; then
        grep DONE "$log"
    else
        grep -v '^#[0-9]' "$log" | tail -n 60
        status=1
    fi
done
exit $status
