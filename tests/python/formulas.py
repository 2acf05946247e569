"""The operators in plain PyTorch, and seeded random problems for each."""

import random
from functools import partial
from typing import Any, NamedTuple

import convoy.torch as ct
import torch
import torchvision
from torch.nn import functional


def involution(input, kernel, bias, stride, padding, dilation, kernel_size):
    batch, channels, height, width = *input.shape[:2], *kernel.shape[-2:]
    taps = kernel_size[0] * kernel_size[1]
    kernel = kernel.reshape(batch, -1, 1, taps, height, width)
    patches = functional.unfold(input, kernel_size, dilation, padding, stride)
    output = (patches.reshape(batch, kernel.shape[1], -1, taps, height, width) * kernel).sum(3).flatten(1, 2)
    return output if bias is None else output + bias.view(channels, 1, 1)


def aggregate(input, offset, mask, kernel_size, stride, padding, dilation, groups, offset_scale, remove_center):
    batch, rows, columns, _ = input.shape
    height, width = offset.shape[1:3]
    taps = [(y, x) for x in range(kernel_size[1]) for y in range(kernel_size[0])]
    if remove_center:
        del taps[len(taps) // 2]
    if mask is None:
        packed = offset[..., : 3 * groups * len(taps)].unflatten(-1, (groups, -1))
        offset, mask = packed[..., : 2 * len(taps)], packed[..., 2 * len(taps) :]
    offset = offset.reshape(batch, height, width, groups, -1, 2).permute(0, 3, 1, 2, 4, 5).flatten(0, 1)
    mask = mask.reshape(batch, height, width, groups, -1).permute(0, 3, 1, 2, 4).flatten(0, 1)
    image = input.permute(0, 3, 1, 2).reshape(batch * groups, -1, rows, columns)

    def normalised(axis, outputs, size, tap, shift):
        centre = dilation[axis] * (kernel_size[axis] - 1) // 2
        start = torch.arange(outputs, device=input.device) * stride[axis] - padding[axis] + centre
        position = start.view((-1, 1) if axis == 0 else -1) + (tap * dilation[axis] - centre + shift) * offset_scale
        return (2 * position + 1) / size - 1

    total = 0
    for k, (y, x) in enumerate(taps):
        grid = [normalised(1, width, columns, x, offset[..., k, 0]), normalised(0, height, rows, y, offset[..., k, 1])]
        sample = functional.grid_sample(image, torch.stack(grid, -1), align_corners=False)
        total = total + sample * mask[:, None, ..., k]
    return total.reshape(batch, -1, height, width).permute(0, 2, 3, 1)


class Problem(NamedTuple):
    ours: Any
    theirs: Any
    tensors: list


def problem(name, seed, device="cpu", dtype=torch.float64, small=False):
    """Both functions take the tensors in order. The first is an image."""
    choose = random.Random(f"{name}{seed}")
    generator = torch.Generator().manual_seed(seed)

    def two(*options):
        return choose.choice(options), choose.choice(options)

    def noise(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64).to(device, dtype)

    def offsets(*shape):
        """Away from whole positions, where the slope jumps, under any scale that is used here."""
        whole = torch.randint(-2, 3, shape, generator=generator)
        return (whole + 0.125 + 0.25 * torch.rand(shape, generator=generator)).to(device, dtype)

    kernel = two(1, 2, 3) if small else two(1, 2, 3, 3, 5, 7)
    window = {"stride": two(1, 1, 2), "padding": two(0, 1, 2), "dilation": two(1, 1, 2)}
    size = [d * (k - 1) + choose.randint(1, 3 if small else 20) for d, k in zip(window["dilation"], kernel)]
    out = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in zip(size, kernel, *window.values())]
    batch, taps, optional = choose.randint(1, 2 if small else 3), kernel[0] * kernel[1], seed % 2 == 0
    groups, depth = choose.randint(1, 2 if small else 3), choose.choice((1, 2) if small else (1, 3, 8, 16))

    if name == "deform_conv2d":
        offset_groups, filters = choose.randint(1, 2), groups * choose.randint(1, 2 if small else 20)
        channels = groups * offset_groups * depth
        tensors = [noise(batch, channels, *size), offsets(batch, 2 * offset_groups * taps, *out)]
        tensors += [noise(filters, channels // groups, *kernel)]
        tensors += [noise(filters), noise(batch, offset_groups * taps, *out)] if optional else []

        def call(function, image, offset, weight, bias=None, mask=None):
            return function(image, offset, weight, bias, mask=mask, **window)

        return Problem(partial(call, ct.deform_conv2d), partial(call, torchvision.ops.deform_conv2d), tensors)

    if name == "involution2d":
        flat = seed % 3 == 0
        tensors = [
            noise(batch, groups * depth, *size),
            noise(batch, *([groups * taps] if flat else [groups, *kernel]), *out),
        ]
        return Problem(
            lambda x, k, bias=None: ct.involution2d(x, k, bias=bias, kernel_size=kernel if flat else None, **window),
            lambda x, k, bias=None: involution(x, k, bias, kernel_size=kernel, **window),
            tensors + ([noise(groups * depth)] if optional else []),
        )

    if name == "cat_conv2d":
        counts = [choose.randint(1, 2 if small else 40) for _ in range(choose.randint(1, 3 if small else 5))]
        filters, images, relu = choose.randint(1, 3 if small else 50), len(counts), seed % 3 == 0
        tensors = [noise(batch, count, *size) for count in counts] + [noise(filters, sum(counts), *kernel)]

        def plain(*given):
            output = functional.conv2d(torch.cat(given[:images], 1), *given[images:], **window)
            return output.relu() if relu else output

        return Problem(
            lambda *given: ct.cat_conv2d(given[:images], *given[images:], relu=relu, **window),
            plain,
            tensors + ([noise(filters)] if optional else []),
        )

    remove_center = kernel[0] % 2 == kernel[1] % 2 == 1 and taps > 1 and choose.random() < 0.5
    taps -= remove_center
    options = {"kernel_size": kernel, "groups": groups, "remove_center": remove_center, **window}
    options["offset_scale"] = choose.choice((1.0, 2.0))
    tensors = [noise(batch, *size, groups * depth)]
    if optional:
        tensors += [offsets(batch, *out, 2 * groups * taps), noise(batch, *out, groups * taps)]
    else:
        tensors += [offsets(batch, *out, -(-3 * groups * taps // 8) * 8)]
    return Problem(
        lambda x, offset, mask=None: ct.deform_aggregate(x, offset, mask, **options),
        lambda x, offset, mask=None: aggregate(x, offset, mask, **options),
        tensors,
    )


NAMES = ["deform_conv2d", "involution2d", "cat_conv2d", "deform_aggregate"]
# Of the largest value: a few roundings of the format, or for the wide types a long sum's.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def with_gradients(function, tensors, seed=0):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    output = function(*leaves)
    # Every type holds these exactly.
    gradient = torch.randint(-8, 9, output.shape, generator=torch.Generator().manual_seed(seed)) / 8
    return [output.detach(), *torch.autograd.grad(output, leaves, gradient.to(output))]


def assert_near(found, expected, tolerance):
    assert len(found) == len(expected)
    for index, (ours, theirs) in enumerate(zip(found, expected)):
        assert ours.shape == theirs.shape, index
        error = (ours.double().cpu() - theirs.double().cpu()).abs().max().item()
        assert error <= tolerance * theirs.abs().max().item(), f"tensor {index}"
