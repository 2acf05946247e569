"""Finds Convoy's programs where the README's commands build them."""

from pathlib import Path

BUILD = Path(__file__).parents[1] / "build"


def built(name: str) -> Path:
    """The CUDA build's, which has the CPU backend too, or else the CPU build's."""
    with_cuda = BUILD / "cuda/bin" / name
    return with_cuda if with_cuda.is_file() else BUILD / "cpu/bin" / name
