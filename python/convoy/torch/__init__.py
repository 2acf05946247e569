"""Convoy's operators for PyTorch, and `accelerate`, which turns a module into a sparse video model."""

from ._launch import use_exact_mode
from .accelerated import Accelerated, accelerate
from .aggregation import DCNv3, DCNv4
from .functional import cat_conv2d, deform_aggregate, deform_conv2d, involution2d
from .modules import CatConv2d, DeformConv2d, DeformConv2dPack, Involution2d

__all__ = [
    "Accelerated",
    "CatConv2d",
    "DCNv3",
    "DCNv4",
    "DeformConv2d",
    "DeformConv2dPack",
    "Involution2d",
    "accelerate",
    "cat_conv2d",
    "deform_aggregate",
    "deform_conv2d",
    "involution2d",
    "use_exact_mode",
]
