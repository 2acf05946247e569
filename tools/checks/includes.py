"""Checks that includes follow the layers' directions, and that public headers hide what lies beneath them.

Also checks that the CUDA backend keeps its inline PTX in arch/.

includes.py FILE...    (paths from the repository's root)
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# Whose public headers each layer may include. Programs use <convoy/backends/...> to open a device.
MAY_USE = {
    "core": {"core"},
    "ops": {"core", "ops"},
    "backends": {"core", "ops", "backends"},
    "net": {"core", "ops", "net"},
    "capi": {"core", "ops", "net", "backends", "convoy.h"},
    "python": {"core", "ops", "net", "backends"},
    "video": {"core", "ops", "net"},
    "cli": {"core", "ops", "net", "backends"},
}
POLICY_MAY_USE = re.compile(r"control/|convoy/net/(accuracy|change_rule)\.hpp")
BACKENDS = {"cpu", "cuda", "vulkan"}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
CONDITION = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif)\b")
VENDOR_HEADER = re.compile(r"cuda|cutlass/|cute/|cub/|vulkan/|dnnl|oneapi/|hwy/")
VENDOR_NAME = re.compile(r"\b(cuda[A-Z]\w+|CU[a-z]\w+|__half|__nv_\w+|Vk[A-Z]\w+|dnnl\w*|Eigen|hwy)\b")
INLINE_PTX = re.compile(r"\b(asm|__asm|__asm__)\b")
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def include_fault(file: PurePosixPath, name: str) -> str | None:
    layer, parts = file.parts[0], PurePosixPath(name).parts
    if ".." in parts:
        return "includes by a path that leaves its folder"
    if file.is_relative_to("net/src/control") and len(parts) > 1 and not POLICY_MAY_USE.match(name):
        return "the policy works on numbers alone, and may not see devices, tensors or the runner"
    if parts[0] == "convoy":
        return None if parts[1] in MAY_USE[layer] else f"{layer}/ may not depend on {parts[1]}/"
    if file.parts[1] == "include":
        standard = re.fullmatch(r"[a-z_]+", name)
        return None if standard else "a public header includes only <convoy/...> and the C++ standard library"
    if parts[0] in MAY_USE and parts[0] != layer and (layer, parts[0]) != ("cli", "video"):
        return f"includes a private header of {parts[0]}/"
    if layer != "backends":
        return "only backends/ may use this library" if VENDOR_HEADER.match(name) else None
    return backend_fault(file.parts[1:], parts)


def backend_fault(file: tuple[str, ...], included: tuple[str, ...]) -> str | None:
    """Both are paths from backends/."""
    if included[0] not in BACKENDS or len(file) == 1:
        return None
    if included[0] != file[0]:
        return f"backends/{file[0]} may not depend on backends/{included[0]}"
    # Vulkan's ops are single files, which share their folder.
    is_in_an_ops_folder = included[1] == "ops" and len(included) > 3
    if is_in_an_ops_folder and file[:3] != included[:3] and file[1] != "kernel_table.cpp":
        return f"only ops/{included[2]} may include its files; move what is shared out of ops/"
    return None


def faults(file: PurePosixPath, source: str) -> Iterator[str]:
    code = COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), source)
    public = file.parts[1] == "include"
    bars_ptx = file.is_relative_to("backends/cuda") and not file.is_relative_to("backends/cuda/arch")
    for number, line in enumerate(code.split("\n"), start=1):
        if include := INCLUDE.match(line):
            if fault := include_fault(file, include[2]):
                yield f"{file}:{number}: {include[2]}: {fault}"
        elif public and CONDITION.match(line):
            yield f"{file}:{number}: a public header must be the same in every build"
        elif public and (name := VENDOR_NAME.search(line)):
            yield f"{file}:{number}: a public header shows {name[0]}"
        elif bars_ptx and INLINE_PTX.search(line):
            yield f"{file}:{number}: inline PTX belongs in a wrapper in backends/cuda/arch"


def main(names: list[str]) -> int:
    files = [file for file in map(PurePosixPath, names) if file.parts[0] in MAY_USE and file.suffix != ".h"]
    found = [fault for file in files for fault in faults(file, Path(file).read_text(encoding="utf-8"))]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
