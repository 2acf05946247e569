"""The four functions against torchvision and plain formulas."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import convoy
import convoy.torch as ct
import pytest
import torch
from formulas import NAMES, TOLERANCES, assert_near, problem, with_gradients

each_function = pytest.mark.parametrize("name", NAMES)


def reference(case):
    return with_gradients(case.theirs, [tensor.double().cpu() for tensor in case.tensors])


@each_function
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_values_and_gradients(name, dtype, device):
    for seed in range(12):
        case = problem(name, seed, device, dtype)
        found = with_gradients(case.ours, case.tensors)
        assert {tensor.dtype for tensor in found} == {dtype}
        assert_near(found, reference(case), TOLERANCES[dtype])


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if tensor.dim() > 1 else tensor


def channel_slice(tensor):
    """Neither its address nor its strides are aligned."""
    axis = min(1, tensor.dim() - 1)
    wide = torch.cat([tensor.narrow(axis, 0, 1), tensor, tensor], axis)
    return channels_last(wide).narrow(axis, 1, tensor.shape[axis])


def shifted(tensor):
    """The strides of an aligned tensor, so the same plan, at an odd address."""
    storage = tensor.new_empty(tensor.numel() + 1)[1:]
    return storage.as_strided(tensor.shape, channels_last(tensor).stride()).copy_(tensor)


def transposed(tensor):
    return tensor.mT.contiguous().mT if tensor.dim() > 1 else tensor


@each_function
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_layouts(name, dtype, device):
    for seed in range(4):
        case = problem(name, seed, device, dtype)
        expected = reference(case)
        for view in (channels_last, channel_slice, shifted, transposed):
            assert_near(with_gradients(case.ours, [view(t) for t in case.tensors]), expected, TOLERANCES[dtype])


@pytest.mark.parametrize("name", NAMES[:3])
def test_channels_last_is_kept(name, device):
    case = problem(name, 2, device, torch.float32)
    assert min(case.tensors[0].shape[1:]) > 1
    output, gradient, *_ = with_gradients(case.ours, [channels_last(t) for t in case.tensors])
    assert output.is_contiguous(memory_format=torch.channels_last)
    assert gradient.is_contiguous(memory_format=torch.channels_last)
    assert case.ours(*case.tensors).is_contiguous()


@each_function
def test_gradcheck(name, device):
    for seed in (0, 1):
        case = problem(name, seed, device, small=True)
        assert torch.autograd.gradcheck(case.ours, [t.requires_grad_() for t in case.tensors], fast_mode=True)


@each_function
def test_each_gradient_alone(name, device):
    case = problem(name, 2, device, torch.float32)
    for index, tensor in enumerate(case.tensors):

        def of_one(function, tensors, leaf, index=index):
            return function(*tensors[:index], leaf, *tensors[index + 1 :])

        leaf = tensor.clone().requires_grad_()
        of_one(case.ours, case.tensors, leaf).sum().backward()  # The gradient is a broadcast.
        wide = tensor.double().cpu().requires_grad_()
        of_one(case.theirs, [t.double().cpu() for t in case.tensors], wide).sum().backward()
        assert_near([leaf.grad], [wide.grad], TOLERANCES[torch.float32])


@each_function
def test_a_gradient_without_memory(name, device):
    case = problem(name, 2, device, torch.float32)
    case.ours(*[tensor.requires_grad_() for tensor in case.tensors]).sgn().sum().backward()
    assert not any(tensor.grad.any() for tensor in case.tensors)


@each_function
def test_empty_batch(name, device):
    case = problem(name, 0, device, torch.float32)
    is_weight = {"deform_conv2d": (2, 3), "involution2d": (2,), "cat_conv2d": (-2, -1), "deform_aggregate": ()}[name]
    weights = {index % len(case.tensors) for index in is_weight}
    tensors = [t if index in weights else t[:0] for index, t in enumerate(case.tensors)]
    output, *gradients = with_gradients(case.ours, tensors)
    assert output.shape == (0, *case.ours(*case.tensors).shape[1:])
    assert all(gradient.shape == t.shape and not gradient.any() for gradient, t in zip(gradients, tensors))


@each_function
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast(name, dtype, device):
    case = problem(name, 2, device, dtype)
    wide = [tensor.float() for tensor in case.tensors]
    output, *gradients = with_gradients(torch.autocast(device.type, dtype)(case.ours), wide)
    assert output.dtype == dtype
    assert {gradient.dtype for gradient in gradients} == {torch.float32}
    assert_near([output, *gradients], reference(case), TOLERANCES[dtype])


def test_autocast_keeps_small_offsets(device):
    image = torch.arange(8.0, device=device).remainder(2).view(1, 1, 1, 8).repeat(1, 1, 1, 80)
    offset = torch.zeros(1, 2, 1, 640, device=device)
    offset[0, 1, 0, 0] = 600.25  # In bfloat16 it would be 600.
    with torch.autocast(device.type, torch.bfloat16):
        assert ct.deform_conv2d(image, offset, torch.ones(1, 1, 1, 1, device=device))[0, 0, 0, 0] == 0.25


@each_function
def test_deterministic_mode(name, device, monkeypatch):
    monkeypatch.setitem(ct._launch._QUICK_EMPTY, device.type, None)
    monkeypatch.setattr(getattr(ct._operators, name)._launcher, "_plans", {})
    case = problem(name, 2, device, torch.float16)
    torch.use_deterministic_algorithms(True)  # It also fills memory from the public allocation with NaN.
    try:
        first, second = (with_gradients(case.ours, case.tensors) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, first, second))


@each_function
def test_exact_mode_gives_the_cpus_bits(name, gpu):
    case = problem(name, 2, gpu, torch.float32)
    ct.use_exact_mode()
    try:
        found, expected = (with_gradients(case.ours, [t.to(place) for t in case.tensors]) for place in (gpu, "cpu"))
    finally:
        ct.use_exact_mode(False)
    assert all(torch.equal(ours.cpu(), theirs) for ours, theirs in zip(found, expected))


@each_function
def test_side_stream_and_graph(name, gpu, monkeypatch):
    """The plans are made during the capture, and dropped before the replay."""
    plans = {}
    monkeypatch.setattr(getattr(ct._operators, name)._launcher, "_plans", plans)
    case = problem(name, 2, gpu, torch.float16)
    leaves = [torch.zeros_like(tensor, requires_grad=True) for tensor in case.tensors]

    def step():
        output = case.ours(*leaves)
        return [output.detach(), *torch.autograd.grad(output, leaves, torch.ones_like(output))]

    def fill(values):
        for leaf, tensor in zip(leaves, values):
            leaf.detach().copy_(tensor)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = step()
    fill(case.tensors)
    expected = step()
    plans.clear()
    other = problem(name, 3, gpu, torch.float16)  # Its plans would take any memory that was freed.
    with_gradients(other.ours, other.tensors)
    graph.replay()
    assert all(map(torch.equal, replayed, expected))

    fill(map(torch.zeros_like, leaves))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)  # A kernel on any other stream would see the zeros.
        fill(case.tensors)
        found = step()
    torch.cuda.synchronize()
    assert all(map(torch.equal, found, expected))


@pytest.mark.parametrize("name", ["deform_conv2d", "cat_conv2d"])
def test_weights_are_never_stale(name, device):
    case = problem(name, 2, device, torch.float16)
    for _ in range(3):
        assert_near([case.ours(*case.tensors)], reference(case)[:1], TOLERANCES[torch.float16])
        for tensor in case.tensors[2:]:
            tensor.data.mul_(-1.5)  # This leaves the tensor's version as it was.


@pytest.mark.parametrize("own_streams", [False, True])
def test_threads_never_share_packed_weights(own_streams, device):
    image, offset = torch.randn(1, 64, 24, 24, device=device), torch.randn(1, 18, 22, 22, device=device)
    weights = torch.randn(4, 64, 64, 3, 3, device=device)
    expected = [ct.deform_conv2d(image, offset, weight) for weight in weights]
    on_gpu = own_streams and device.type == "cuda"

    def agrees(weight, wanted):
        with torch.cuda.stream(torch.cuda.Stream()) if on_gpu else nullcontext():
            outputs = [ct.deform_conv2d(image, offset, weight) for _ in range(30)]
            return all(torch.equal(output, wanted) for output in outputs)

    if on_gpu:
        torch.cuda.synchronize()
    with ThreadPoolExecutor(len(weights)) as pool:
        assert all(pool.map(agrees, weights, expected))


def test_any_number_of_images(device):
    sizes = [(2, 1 + index % 3, 4, 5) for index in range(70)]
    tensors = [torch.randn(size, device=device) for size in [(6, sum(size[1] for size in sizes), 3, 3), *sizes]]
    found = with_gradients(lambda weight, *images: ct.cat_conv2d(images, weight), tensors)
    expected = with_gradients(
        lambda weight, *images: torch.conv2d(torch.cat(images, 1), weight), [each.double().cpu() for each in tensors]
    )
    assert_near(found, expected, TOLERANCES[torch.float32])


@each_function
def test_without_the_short_cuts(name, device, monkeypatch):
    """As on a PyTorch that lacks DLPack's exchange table and the compiler's allocation."""
    monkeypatch.setitem(ct._launch._QUICK_EMPTY, device.type, None)
    monkeypatch.setattr(ct._launch, "_EXCHANGE_API", None)
    monkeypatch.setattr(getattr(ct._operators, name)._launcher, "_plans", {})
    case = problem(name, 2, device, torch.bfloat16)
    assert_near(with_gradients(case.ours, case.tensors), reference(case), TOLERANCES[torch.bfloat16])


def test_errors_name_the_cause(device):
    def ones(*shape):
        return torch.ones(shape, device=device)

    image, weight = ones(1, 4, 10, 10), ones(4, 4, 3, 3)
    for words, call in {
        r"20, 20.*10": lambda: ct.deform_conv2d(image, ones(1, 18, 20, 20), weight, padding=1),
        r"3, 3.*4": lambda: ct.involution2d(ones(1, 4, 7, 7), ones(1, 1, 3, 3, 3, 3), stride=2, padding=1),
        "needs kernel_size": lambda: ct.involution2d(image, ones(1, 9, 10, 10)),
        "one tensor or more": lambda: ct.cat_conv2d([], weight),
        "not torch.int64": lambda: ct.cat_conv2d([image.long()], weight),
        "one number or two": lambda: ct.cat_conv2d([image], weight, stride=(1, 1, 1)),
        "stride": lambda: ct.cat_conv2d([image], weight, stride=0),
        r"\[4, 10, 10\]": lambda: ct.deform_aggregate(image[0], image),
    }.items():
        with pytest.raises(convoy.InvalidArgumentError, match=words):
            call()


def test_devices_must_agree(gpu):
    with pytest.raises(ValueError, match="cuda:0 and another on cpu"):
        ct.cat_conv2d([torch.ones(1, 1, 1, 1, device=gpu)], torch.ones(1, 1, 1, 1))


def test_other_derivatives_are_refused():
    case = problem("involution2d", 1)
    image, kernel = (tensor.requires_grad_() for tensor in case.tensors)
    (gradient,) = torch.autograd.grad(case.ours(image, kernel).sum(), image, create_graph=True)
    with pytest.raises(convoy.UnsupportedError, match="second derivative"):
        gradient.sum().backward()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        case.ours(torch.autograd.forward_ad.make_dual(image.detach(), image.detach()), kernel.detach())
