"""Classifiers and segmenters as current PyTorch exports them. Each is made once, and kept in the user's cache.

exports.py [NAME...]    makes them ahead of the tests
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from small_networks import Decoder, Detector
from torchvision import models

SIZE = 96
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "convoy" / f"exports-{torch.__version__}"


def pictures(count: int, seed: int) -> np.ndarray:
    """Coarse blocks under fine noise, so that two of them differ at every scale."""
    random = np.random.default_rng(seed)
    blocks = random.normal(size=(count, 3, SIZE // 16, SIZE // 16)).repeat(16, 2).repeat(16, 3)
    return (blocks + random.normal(scale=0.5, size=blocks.shape)).astype(np.float32)


def trained(name: str) -> torch.nn.Module:
    import timm

    return timm.create_model(name, pretrained=True)


def seeded(build: Callable[..., torch.nn.Module], **options: object) -> torch.nn.Module:
    """With the statistics of its own activations in its batch norms. Otherwise the signal fades to a constant."""
    torch.manual_seed(0)
    model = build(**options).eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1)
            torch.nn.init.normal_(layer.bias, 0.5, 0.2)
            layer.momentum = 1.0
            layer.train()
        elif isinstance(layer, torch.nn.Linear) and layer.bias is not None:
            torch.nn.init.zeros_(layer.bias)
    with torch.no_grad():
        model(torch.from_numpy(pictures(8, seed=0)))
    return model


MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet18": partial(trained, "resnet18.a1_in1k"),
    "resnet50": partial(trained, "resnet50.a1_in1k"),
    "mobilenet_v3": partial(seeded, models.mobilenet_v3_large),
    "efficientnet_b0": partial(seeded, models.efficientnet_b0),
    "densenet121": partial(seeded, models.densenet121),
    "shufflenet_v2": partial(seeded, models.shufflenet_v2_x1_0),
    "deeplabv3": partial(seeded, models.segmentation.deeplabv3_mobilenet_v3_large, weights_backbone=None),
    "detector": partial(seeded, Detector),
    "decoder": partial(seeded, Decoder),
}
# The exporter that made most files in circulation. With open sizes, it leaves all shape arithmetic in the graph.
TRACED = {"dynamo": False, "input_names": ["image"], "dynamic_axes": {"image": {0: "n", 2: "height", 3: "width"}}}
EXPORTS: dict[str, tuple[str, dict[str, Any]]] = {name: (name, {}) for name in MODELS} | {
    f"{name}-traced-{opset}": (name, TRACED | {"opset_version": opset})
    for name in ("detector", "decoder")
    for opset in (11, 17)
}


def exported(name: str) -> Path:
    """The model's file. The current exporter puts the weights beside it, as external data."""
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            made = Path(scratch) / name
            made.mkdir()
            example = torch.from_numpy(pictures(1, seed=0))
            model, options = EXPORTS[name]
            torch.onnx.export(MODELS[model]().eval(), (example,), made / "model.onnx", verbose=False, **options)
            made.rename(folder)
    return folder / "model.onnx"


if __name__ == "__main__":
    for wanted in sys.argv[1:] or EXPORTS:
        print(exported(wanted), flush=True)
