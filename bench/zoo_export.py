#!/usr/bin/env python3
"""Exports the benchmark's zoo to ONNX, with seeded random weights, into a folder. Files that are there are kept.

Needs `pip install onnx onnxscript timm transformers ultralytics`. Nothing is downloaded. The models take RGB from 0 to 1.
They are workloads: their results mean nothing, but on the clip their activations are as large as a trained model's.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
import zoo_networks
from torch import Tensor, nn

OPSET = 17
# Trained values of the factors on residual branches, which start at or near zero and would hide those branches.
LAYER_SCALE = 0.2
LAYER_SCALE_NAMES = {"gamma", "beta", "lambda1"}


class FirstOutput(nn.Module):
    """A model of `transformers` with one tensor for a result."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> Tensor:
        return self.model(pixel_values=image)[0]


def from_timm(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)


def segformer() -> nn.Module:
    import transformers

    return FirstOutput(transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=150)))


def dinov2() -> nn.Module:
    import transformers

    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
    return FirstOutput(transformers.Dinov2Model(config))


# What makes each model, and the side of its square input.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "convnext-t": (lambda: from_timm("convnext_tiny"), 224),
    "swin-t": (lambda: from_timm("swin_tiny_patch4_window7_224"), 224),
    "segformer-b0": (segformer, 512),
    "dinov2-s": (dinov2, 224),
    "nafnet": (zoo_networks.NafNet, 256),
    "unet": (zoo_networks.UNet, 256),
}
DETECTOR = "yolo11m"
NAMES = [*NETWORKS, DETECTOR]


def as_input(frame: np.ndarray, height: int, width: int) -> Tensor:
    return torch.from_numpy(cv2.dnn.blobFromImage(frame, 1 / 255, (width, height), swapRB=True))


@torch.no_grad()
def calibrate(model: nn.Module, image: Tensor, deviation: float = 1) -> None:
    """Scales each layer in turn until its output has that deviation (Mishkin and Matas, "All you need is a good init")."""

    def rescale(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        parameters = list(layer.parameters())
        if parameters[0].shape[0] > 1:  # A single filter is a fixed sum, such as the mean of a box's bins.
            for parameter in parameters:
                parameter.mul_(deviation / output.std())
        return layer.forward(*inputs)

    for name, parameter in model.named_parameters():
        if name.rpartition(".")[2] in LAYER_SCALE_NAMES:
            parameter.fill_(LAYER_SCALE)
        if parameter.requires_grad and parameter.std(correction=0) == 0:  # Exporters merge or drop equal constants.
            parameter.add_(0.02 * torch.randn_like(parameter))
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear)]
    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    model.eval()(image)
    for hook in hooks:
        hook.remove()


def export_network(name: str, frame: np.ndarray, folder: Path, dynamo: bool) -> Path:
    make, side = NETWORKS[name]
    model, image, path = make(), as_input(frame, side, side), folder / "model.onnx"
    calibrate(model, image)
    options = {"external_data": False} if dynamo else {"opset_version": OPSET}
    torch.onnx.export(model, (image,), path, input_names=["image"], output_names=["output"], dynamo=dynamo, **options)
    return path


@torch.no_grad()
def export_detector(frame: np.ndarray, folder: Path) -> Path:
    os.environ["YOLO_OFFLINE"] = "1"
    import ultralytics

    detector, image = ultralytics.YOLO(f"{DETECTOR}.yaml"), as_input(frame, 480, 640)
    scorers = [layer for layer in detector.model.modules() if isinstance(layer, nn.Conv2d) and layer.out_channels == 80]
    for layer in scorers:
        layer.bias.zero_()
    # SiLU is nearly ReLU for values this large. For smaller ones, each layer widens a difference in scale.
    calibrate(detector.model, image, deviation=4)
    for layer in scorers:
        layer.weight.div_(8)  # Or else many scores round to 1.
    # As with trained weights, about one cell in a hundred scores above a quarter.
    best = detector.model(image)[0][0, 4:].amax(0).quantile(0.99).logit()
    for layer in scorers:
        layer.bias.sub_(best - torch.tensor(0.25).logit())
    detector.save(folder / f"{DETECTOR}.pt")
    return Path(ultralytics.YOLO(folder / f"{DETECTOR}.pt").export(format="onnx", imgsz=(480, 640)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"{', '.join(NAMES)}; default: all")
    parser.add_argument("--dynamo", action="store_true", help="use PyTorch's newer exporter, for all but the detector")
    parser.add_argument("--clip", type=Path, default=Path(os.environ.get("CONVOY_DATA", "."), "video/pedestrians.avi"))
    arguments = parser.parse_args()
    found, frame = cv2.VideoCapture(str(arguments.clip)).read()
    if not found:
        parser.error(f"cannot read a frame of {arguments.clip}")
    for name in set(arguments.models) - set(NAMES):
        parser.error(f"there is no model {name}; choose from {', '.join(NAMES)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.models or NAMES:
        path = arguments.folder / f"{name}.onnx"
        if not path.exists():
            torch.manual_seed(0)
            with tempfile.TemporaryDirectory(dir=arguments.folder) as drafts:
                folder = Path(drafts)
                if name == DETECTOR:
                    export_detector(frame, folder).replace(path)
                else:
                    export_network(name, frame, folder, arguments.dynamo).replace(path)
        print(path, flush=True)


if __name__ == "__main__":
    main()
