"""Runs convolutional networks on video, recomputing only what changed. `convoy.torch` holds the PyTorch operators."""

import importlib
from types import ModuleType

from . import _native
from .errors import BadFileError, Error, InvalidArgumentError, OutOfMemoryError, UnavailableError, UnsupportedError
from .evaluation import EvaluatedRun, Evaluation, evaluate
from .model import Model
from .results import Detection, Detections
from .rule import Rule
from .streams import Statistics, Stream, StreamGroup

__version__: str = _native.version

__all__ = [
    "BadFileError",
    "Detection",
    "Detections",
    "Error",
    "EvaluatedRun",
    "Evaluation",
    "InvalidArgumentError",
    "Model",
    "OutOfMemoryError",
    "Rule",
    "Statistics",
    "Stream",
    "StreamGroup",
    "UnavailableError",
    "UnsupportedError",
    "evaluate",
]


def __getattr__(name: str) -> ModuleType:
    """Imports `convoy.torch` on first use, so that the rest of the package needs no PyTorch."""
    if name == "torch":
        return importlib.import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
