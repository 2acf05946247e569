#!/usr/bin/env bash
# Everything that needs a GPU, in one command.
set -uo pipefail

usage() {
    cat <<'END'
usage: tools/gpu-check.sh [OPTION]... [STEP]...
Steps, all by default: tests large portable graphs vulkan memcheck racecheck initcheck bench peers
  --bin DIR      use the programs in DIR and build nothing
  --logs DIR     default: build/gpu-check
  --bench ARGS   for convoy-bench, split at spaces; default: every workload (YOLOv4 needs CONVOY_DATA)
  --peers ARGS   for bench/gpu_peers.py, split at spaces
  --limit N      seconds for each program; default: 900
END
}

bin='' logs='' limit=900 steps=() peer_arguments=()
bench_arguments=(four-conv/ hardnet/ layer/ deform/ aggregate/ conv-backward/ rednet/ sparse-op/)
[[ ! -f ${CONVOY_DATA:-}/darknet-cfg/yolov4.cfg ]] || bench_arguments+=(yolov4/)
while (($#)); do
    case $1 in
    --bin | --logs | --bench | --peers | --limit)
        (($# >= 2)) || { echo "gpu-check: $1 needs a value" >&2 && exit 2; }
        case $1 in
        --bin) bin=$(realpath -e -- "$2") || exit 2 ;;
        --logs) logs=$(realpath -m -- "$2") ;;
        --bench) read -ra bench_arguments <<<"$2" ;;
        --peers) read -ra peer_arguments <<<"$2" ;;
        --limit) limit=$2 ;;
        esac
        shift
        ;;
    tests | large | portable | graphs | vulkan | memcheck | racecheck | initcheck | bench | peers) steps+=("$1") ;;
    -h | --help) usage && exit 0 ;;
    *) echo "gpu-check: unknown argument '$1'" >&2 && usage >&2 && exit 2 ;;
    esac
    shift
done
((${#steps[@]})) || steps=(tests large portable graphs vulkan memcheck racecheck initcheck bench peers)

CONVOY_PRESET=cuda
source "$(dirname "$0")/setup.sh"
export CONVOY_BACKEND=${CONVOY_BACKEND:-cuda}
logs=${logs:-$PWD/build/gpu-check}
mkdir -p "$logs" || exit 1
summary=() failed=0

# run NAME LOG COMMAND...: adds the command's output to a log, shows it, and keeps its verdict.
run() {
    local name=$1 log=$logs/$2.log start=$SECONDS status verdict=passed
    shift 2
    echo "== $name" | tee -a "$log"
    timeout --kill-after=5 "$limit" "$@" 2>&1 | tee -a "$log" "$logs/last"
    status=${PIPESTATUS[0]}
    case $status in
    0) ;;
    77) verdict="FAILED: $CONVOY_BACKEND is not available" ;;
    124 | 137) verdict="FAILED: not done in $limit s" ;;
    *) verdict="FAILED with status $status: see $log" ;;
    esac
    ((status == 0)) || failed=1
    summary+=("$(printf '%-22s %4d s  %s' "$name" $((SECONDS - start)) "$verdict")")
    mapfile -t -O "${#summary[@]}" summary < <(grep -E '^(FATAL in|FAILED|.* WRONG$)' "$logs/last" | cut -c1-200 | sed -n '1,8s/^/    /p')
    lost_kernel=$(sed -n 's/^FATAL in \([^ :]*\/[^:]*\):.*/\1/p' "$logs/last" | head -n 1)
    rm -f "$logs/last"
}

# A kernel that crashes takes the process with it, so the run is repeated without that kernel.
run_op_tests() {
    local name=$1 log=$2 kernels=${CONVOY_TEST_KERNELS:-} attempt
    shift 2
    for attempt in 1 2 3 4; do
        run "$name" "$log" env ${kernels:+"CONVOY_TEST_KERNELS=$kernels"} "$@"
        [[ -n $lost_kernel ]] || break
        kernels+=",-$lost_kernel" name="${name% (*} (again $attempt)"
    done
}

# The other tests of the shared programs need exact mode, float64 or gradients.
check_vulkan() {
    "$bin/convoy-test-vulkan" --count >/dev/null 2>&1
    if [[ $? == @(77|127) ]]; then
        summary+=("vulkan: skipped, since this build or this machine lacks it")
        return
    fi
    run vulkan tests "$bin/convoy-test-vulkan"
    run vulkan-loading tests "$bin/convoy-test-vulkan" --test-suite=loading --no-skip
    run vulkan-changes tests "$bin/convoy-test-net" "--source-file=*mark_changes_test.cpp,*sweep_test.cpp"
    CONVOY_TEST_DEPTH=${CONVOY_TEST_DEPTH:-2} run_op_tests vulkan-ops tests "$bin/convoy-test-ops" "--test-case=every kernel agrees*"
}

if [[ -z $bin ]]; then
    bin=$PWD/build/cuda/bin
    if ! { install_build_packages && configure -DCONVOY_TESTS=ON && build all; } >"$logs/build.log" 2>&1; then
        tail -n 40 "$logs/build.log"
        echo "gpu-check: the build failed: see $logs/build.log" >&2
        exit 1
    fi
fi

rm -f "$logs"/{tests,sanitizer,bench}.log "$logs/last"
for step in "${steps[@]}"; do
    case $step in
    tests)
        run_op_tests ops tests "$bin/convoy-test-ops"
        for program in "$bin"/convoy-test-*; do
            name=${program##*/convoy-test-}
            [[ $name =~ ^(ops|allocation|vulkan)$ || ! -x $program ]] || run "$name" tests "$program"
        done
        ;;
    large) run_op_tests large tests "$bin/convoy-test-ops" --test-suite=large,drawn --no-skip ;;
    portable) # With the shared memory of sm_86 and of sm_75.
        for kib in 99 64; do
            CONVOY_CUDA_PORTABLE=$kib run_op_tests "ops in $kib KiB" tests "$bin/convoy-test-ops"
            CONVOY_CUDA_PORTABLE=$kib run_op_tests "large in $kib KiB" tests "$bin/convoy-test-ops" --test-suite=large --no-skip
            CONVOY_CUDA_PORTABLE=$kib run "net in $kib KiB" tests "$bin/convoy-test-net"
        done
        ;;
    graphs) # Each core takes graphs of its own.
        run graphs tests env CONVOY_TEST_GRAPHS=0-9999 CONVOY_THREADS=1 "$bin/convoy-test-net" --test-suite=differential
        ;;
    vulkan) CONVOY_BACKEND=vulkan check_vulkan ;;
    memcheck | racecheck | initcheck)
        sanitizer=(compute-sanitizer --tool "$step" --error-exitcode 1 --print-limit 5 --show-backtrace device)
        run_op_tests "$step" sanitizer "${sanitizer[@]}" "$bin/convoy-test-ops" --test-suite=quick --no-skip
        run "$step net" sanitizer "${sanitizer[@]}" "$bin/convoy-test-net" --test-suite=quick
        ;;
    bench) run bench bench "$bin/convoy-bench" --json "$logs/bench.json" "${bench_arguments[@]}" ;;
    peers) run peers bench python3 -u bench/gpu_peers.py "${peer_arguments[@]}" ;;
    esac
done

printf '%s\n' "== summary" "${summary[@]}" | tee "$logs/summary.log"
exit $failed
