"""Checks that no CUDA kernel spills many registers, on any architecture.

    cmake --build FOLDER | spills.py    (of a build whose CMAKE_CUDA_FLAGS hold -Xptxas=-v)

It passes the build's other lines on, and ends with each architecture's worst kernels.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable

# Several kernels give up a few registers outside their loops, so that one more block fits. One whose accumulators or
# operands spill stores more than this.
MOST_BYTES = 512
SHOWN = 3

ENTRY = re.compile(r"Compiling entry function '(\w+)' for '(\w+)'")
SPILLS = re.compile(r"\d+ bytes stack frame, (\d+) bytes spill stores")


def read_spills(lines: Iterable[str]) -> dict[str, dict[str, int]]:
    """The bytes of spill stores, by architecture and kernel. A function that is not inlined counts for its kernel."""
    spills: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    kernel = architecture = ""
    for line in lines:
        if entry := ENTRY.search(line):
            kernel, architecture = entry[1], entry[2]
        elif stores := SPILLS.search(line):
            spills[architecture][kernel] += int(stores[1])
        elif not line.startswith("ptxas info"):
            print(line, end="", flush=True)
    return spills


def readable(symbol: str) -> str:
    name = subprocess.run(["c++filt", "-p", symbol], capture_output=True, text=True, check=True).stdout.strip()
    return re.sub(r"convoy::|cuda::|portable::|\(anonymous namespace\)::", "", name)


def main() -> int:
    spills = read_spills(sys.stdin)
    if not spills:
        print("spills.py: the build reported on no kernel", file=sys.stderr)
        return 1
    failed = False
    for architecture, kernels in sorted(spills.items()):
        spilling = sorted(((size, kernel) for kernel, size in kernels.items() if size > 0), reverse=True)
        print(f"{architecture}: {len(spilling)} of {len(kernels)} kernels spill")
        for rank, (size, kernel) in enumerate(spilling):
            if size > MOST_BYTES:
                print(f"  {size} bytes, which is over the limit of {MOST_BYTES}: {readable(kernel)}")
                failed = True
            elif rank < SHOWN:
                print(f"  {size} bytes: {readable(kernel)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
