"""Runs clang-tidy in parallel, and skips the files that it has already found clean.

    tidy.py BUILD_FOLDER FILE...

A clean result is remembered by a hash of the file, the project's headers that it includes, its flags, .clang-tidy and
clang-tidy's version. No path of the checkout enters the hash, so checkouts share results.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "convoy" / "tidy"
# A macro may name a header too, as Highway's HWY_TARGET_INCLUDE does.
HEADER_NAME = re.compile(r'^\s*#\s*(?:include|define\s+\w+)\s*[<"]([^>"\n]+)[>"]', re.MULTILINE)


def read_flags(build: Path) -> dict[Path, list[str]]:
    """Each source's flags, less those that cannot change the result: outputs and compiler warnings."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"]).resolve()] = [
            word for before, word in zip(words, words[1:]) if before not in ("-o", "-c") and not word.startswith("-W")
        ]
    return flags


@functools.cache
def header_names(file: Path) -> list[str]:
    return HEADER_NAME.findall(file.read_text(encoding="utf-8", errors="replace"))


def files_read(source: Path, flags: list[str]) -> set[Path]:
    """The source and every header of the project that it may include, whatever the conditions around them."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    found, pending = {source}, [source]
    while pending:
        file = pending.pop()
        for name in header_names(file):
            for header in ((folder / name).resolve() for folder in (file.parent, *folders)):
                if header not in found and header.is_relative_to(ROOT) and header.is_file():
                    found.add(header)
                    pending.append(header)
    return found


def fingerprint(source: Path, flags: list[str], build: Path, version: str) -> str:
    digest = hashlib.sha256(version.encode())
    digest.update("\0".join(flags).replace(str(build), "BUILD").replace(str(ROOT), "ROOT").encode())
    configurations = {file for folder in source.parents if (file := folder / ".clang-tidy").is_file()}
    for file in sorted(files_read(source, flags) | configurations):
        if file.is_relative_to(ROOT):
            digest.update(str(file.relative_to(ROOT)).encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def tidy(source: Path, mark: Path, build: Path) -> bool:
    command = ["clang-tidy", "--quiet", "-p", str(build), "--extra-arg=-w", str(source)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode == 0:
        mark.touch()
    else:
        print(f"clang-tidy: {source.relative_to(ROOT)}\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main(build: Path, sources: list[Path]) -> int:
    flags = read_flags(build)
    about = subprocess.run(["clang-tidy", "--version"], capture_output=True, text=True, check=True).stdout
    version = next(line for line in about.splitlines() if "version" in line)
    for source in sources:
        if source not in flags:
            print(f"clang-tidy: skipping {source.relative_to(ROOT)}, which {build.name} does not compile")
    marks = {
        source: CACHE / fingerprint(source, flags[source], build, version) for source in sources if source in flags
    }
    unknown = [source for source, mark in marks.items() if not mark.exists()]
    print(f"clang-tidy: {len(unknown)} files to check, {len(marks) - len(unknown)} known to be clean", flush=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("CONVOY_JOBS") or os.cpu_count() or 1)) as pool:
        results = list(pool.map(lambda source: tidy(source, marks[source], build), unknown))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(name).resolve() for name in sys.argv[2:]]))
