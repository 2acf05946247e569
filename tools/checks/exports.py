"""Checks that libconvoy.so exports the public API, all of it and nothing else, and that cmake/exports.txt lists it.

    exports.py LIBRARY_FOLDER [--update]

A name is public when an installed header declares it outside any class or function. cmake/headers.txt lists those.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIST = ROOT / "cmake/exports.txt"
HEADERS = ROOT / "cmake/headers.txt"
HEADING = (
    "# What libconvoy.so exports: C functions, and C++ classes with their members. tools/checks/exports.py keeps it.\n"
)

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
NAMESPACE = re.compile(r'(?:namespace convoy|extern "C") \{')
BRACES = re.compile(r"\{[^{}]*\}")
DECLARED = re.compile(r"\b(?:class|struct|namespace) (\w+)[^;()]*?@|(operator<<|\w+)\(")
SYMBOL = re.compile(r"(?:(?:typeinfo|typeinfo name|vtable) for )?(convoy::(?:operator<<|\w+)|convoy_\w+)")
PRIVATE_TYPE = re.compile(r"::Impl\b|convoy::(?!detail)[a-z_]+::")


def entries(path: Path) -> set[str]:
    return {line for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith("#")}


def declared_names() -> set[str]:
    names = set()
    for header in map(ROOT.joinpath, entries(HEADERS)):
        code, bodies = NAMESPACE.sub("", COMMENT.sub("", header.read_text(encoding="utf-8"))), 1
        while bodies:
            code, bodies = BRACES.subn("@", code)
        for scope, function in DECLARED.findall(code):
            if header.suffix == ".hpp":
                names.add(f"convoy::{scope or function}")
            elif function:
                names.add(function)
    return names


def symbols(*arguments: str | Path) -> dict[str, str]:
    """The letter that nm gives each defined global symbol."""
    command = ["nm", "--defined-only", "--extern-only", "--demangle", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    fields = (line.split(" ", 2) for line in lines)
    return {field[2].split("@")[0]: field[1] for field in fields if len(field) == 3 and field[1] != "A"}


def name_of(symbol: str) -> str | None:
    match = SYMBOL.match(symbol)
    return match[1] if match else None


def main(folder: Path, update: bool) -> int:
    declared = declared_names()
    # Inline functions are left out: each program has its own, and the optimiser decides which of them remain.
    public = {
        symbol
        for symbol, letter in symbols(folder / "libconvoy.a").items()
        if name_of(symbol) in declared
        and (letter in "TDBR" or re.fullmatch(r"typeinfo for [\w:]+", symbol))
        and not PRIVATE_TYPE.search(symbol)
    }
    wanted = {name for symbol in public if (name := name_of(symbol))}
    if update:
        LIST.write_text(HEADING + "".join(f"{name}\n" for name in sorted(wanted)), encoding="utf-8")
        return 0

    listed = entries(LIST)
    exported = symbols("--dynamic", folder / "libconvoy.so")
    faults = [f"public, and not listed: {name}" for name in wanted - listed]
    faults += [f"listed, and not public: {name}" for name in listed - declared]
    faults += [f"declared, and not exported: {name}" for name in declared - set(exported) if name.startswith("convoy_")]
    faults += [f"not exported: {symbol}" for symbol in public - set(exported) if name_of(symbol) in listed]
    for symbol in exported:
        # A function template's symbol starts with the type that it returns.
        owners = {match[1] for match in SYMBOL.finditer(symbol)}
        if not owners & listed or PRIVATE_TYPE.search(symbol):
            faults.append(f"exported, and not public: {symbol}")
    if faults:
        print(*sorted(faults), f"If the API has changed, run tools/checks/exports.py {folder} --update", sep="\n")
        return 1
    print(f"{len(exported)} symbols of {len(listed)} public names")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:] == ["--update"]))
