# shellcheck shell=bash
# Shared by the scripts beside it, which source it. Leaves the shell in the repository's root.

if [[ -n ${CONVOY_DATA:-} ]]; then
    CONVOY_DATA=$(cd -- "$CONVOY_DATA" && pwd) || exit 1
    export CONVOY_DATA
fi
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

if ! command -v nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then
    export PATH=$PATH:/usr/local/cuda/bin
fi
# The compute capabilities of the machine's GPUs, such as 86, oldest first.
mapfile -t cards < <(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    sed -En 's/^([0-9]+)\.([0-9])$/\1\2/p' | sort -nu)
oldest_card=75
if [[ -n ${CONVOY_PRESET:-} ]]; then
    preset=$CONVOY_PRESET
elif ! command -v nvcc >/dev/null; then
    preset=cpu
elif [[ $(nvcc --version) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] < 12)); then
    echo "Building for the CPU alone: the CUDA backend needs CUDA 12 or later." >&2
    preset=cpu
elif ((${#cards[@]} && cards[-1] < oldest_card)); then
    echo "Building for the CPU alone: the CUDA backend needs a GPU of compute capability 7.5 or later." >&2
    preset=cpu
else
    preset=cuda
fi
jobs=${CONVOY_JOBS:-$(nproc)}

# Installs those of the Debian or Ubuntu packages that are missing. A failure is only a warning: the machine may have
# them by other means, and CMake fetches the libraries that it cannot find.
install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here. Assuming that these are installed: $*" >&2
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
        echo "Could not install ${missing[*]}. Going on without." >&2
}

install_build_packages() {
    install_packages g++ cmake ninja-build ccache ca-certificates ffmpeg python3 libhwy-dev libdnnl-dev libeigen3-dev \
        doctest-dev libcli11-dev nlohmann-json3-dev libstb-dev libprotozero-dev libdlpack-dev pkg-config dpkg-dev file \
        libvulkan-dev glslang-tools
}

# make_venv NAME REQUIREMENTS sets $venv to a Python environment in the user's cache that has those packages.
make_venv() {
    venv=${XDG_CACHE_HOME:-$HOME/.cache}/convoy/$1
    if ! cmp -s "$2" "$venv/requirements.txt"; then
        install_packages python3-venv
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$2"
        cp "$2" "$venv/requirements.txt"
    fi
}

# conda_prefix NAME PACKAGE... sets $prefix to a folder in the user's cache that has those packages of conda-forge. It
# fails where there is no micromamba to fetch them.
conda_prefix() {
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/convoy/$1
    [[ ! -d $prefix ]] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Skipping what needs $1, since micromamba is not installed" >&2
        return 1
    fi
    micromamba create --yes --quiet --prefix "$prefix" -c conda-forge "${@:2}" || exit 1
}

# Prints the architectures for those of the machine's GPUs that Convoy supports, as a CMake list. A card that the toolkit
# does not know gets the newest architecture before it, whose PTX the driver compiles.
card_architectures() {
    local card
    for card in "${cards[@]}"; do
        ((card < oldest_card)) ||
            nvcc --list-gpu-arch | sed -En 's/^compute_([0-9]+)$/\1/p' | awk -v card="$card" '$1 <= card' | sort -n | tail -1
    done | sed 's/^90$/90a/' | uniq | paste -sd ';'
}

# Configures build/$preset with the given CMake options. On a machine with GPUs, a new build is for those cards alone.
configure() {
    local architectures options=()
    if [[ $preset == cuda && ! -e build/cuda/CMakeCache.txt ]] && architectures=$(card_architectures) &&
        [[ -n $architectures ]]; then
        options=("-DCONVOY_CUDA_ARCHITECTURES=$architectures")
    fi
    cmake --preset "$preset" "${options[@]}" "$@"
}

# The same with the Python package, unless the options turn it off.
configure_with_python() {
    if [[ $* == *-DCONVOY_PYTHON=OFF* ]]; then
        configure "$@"
        return
    fi
    install_packages python3-dev
    make_venv python-venv tests/python/requirements.txt
    configure -DCONVOY_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python" "$@"
}

# Builds the given targets, or all.
build() {
    cmake --build --preset "$preset" --parallel "$jobs" --target "${@:-all}"
}
