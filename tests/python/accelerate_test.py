"""Unchanged modules as sparse video models, and PyTorch's tensors through a stream."""

import io
from functools import partial
from pathlib import Path

import convoy
import convoy.torch as ct
import pytest
import torch
import torchvision
from formulas import assert_near
from torch import nn
from torch.nn.utils import prune

SPARSE = convoy.Rule(back_off=False)


def clip(shape, device, dtype=torch.float32, frames=5):
    frame = torch.rand(shape, device=device, dtype=dtype)
    for index in range(frames):
        frame = frame.clone()
        frame[..., 3 * index : 3 * index + 4, 5:9] += 0.5
        yield frame


def convolutions():
    return nn.Sequential(nn.Conv2d(7, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 14, 3, padding=1), nn.ReLU()).eval()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 3e-3), (torch.bfloat16, 2e-2)])
def test_skips_what_did_not_change(dtype, tolerance, device):
    module = convolutions().to(device, dtype)
    frames = list(clip((1, 7, 64, 96), device, dtype, 8))
    frames[3] = frames[3].contiguous(memory_format=torch.channels_last)
    fast = ct.accelerate(module, frames[0], SPARSE)
    outputs = [fast(frame) for frame in frames]
    assert {(output.dtype, output.device) for output in outputs} == {(dtype, device)}
    assert_near(outputs, [module(frame) for frame in frames], tolerance)
    statistics = fast.statistics()
    assert (statistics.frames, statistics.dense_frames) == (8, 1)
    assert statistics.work_share < 0.2


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_keeps_the_layout(layout, device):
    module = convolutions().to(device, torch.float16)
    frames = [frame.contiguous(memory_format=layout) for frame in clip((2, 7, 33, 45), device, torch.float16)]
    outputs = list(map(ct.accelerate(module, frames[0], SPARSE), frames))
    assert all(output.is_contiguous(memory_format=layout) for output in outputs)
    assert_near(outputs, list(map(module, frames)), 3e-3)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("dtype", "precision"), [(torch.float32, "f16"), (torch.float16, "f32"), (torch.float16, None)]
)
@pytest.mark.parametrize(("filters", "size"), [(1, (9, 35)), (14, (35, 1)), (32, (17, 20)), (43, (1, 1))])
def test_copies_have_the_values_of_views(filters, size, dtype, precision, layout, device):
    module = nn.Conv2d(8, filters, 3, padding=1).to(device, dtype).eval()
    frames = [torch.rand(2, 8, *size, device=device, dtype=dtype).contiguous(memory_format=layout) for _ in range(2)]
    copying, viewing = (ct.accelerate(module, frames[0], SPARSE, precision=precision, copy=on) for on in (True, False))
    for frame, output in zip(frames, list(map(copying, frames))):
        assert output.dtype == dtype
        assert output.is_contiguous() or output.is_contiguous(memory_format=layout)
        assert torch.equal(output, viewing(frame).to(dtype))


class Awkward(nn.Module):
    """One activation used twice, a plain sum, a gate by the mean, two inputs, and a nested result."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.relu = nn.Conv2d(3, 9, 3, padding=1), nn.Conv2d(9, 9, 1), nn.ReLU(inplace=True)
        self.involution = ct.Involution2d(12, 3, group_channels=4)
        self.offset, self.deform = nn.Conv2d(12, 18, 1), torchvision.ops.DeformConv2d(12, 5, 3, padding=1)

    def forward(self, x, background):
        x -= background
        y = self.relu(self.first(x))
        y = self.relu(self.second(y)) + y
        if y.shape[1] > 4:
            y = y * torch.sigmoid(y.mean((2, 3), keepdim=True))
        z = self.involution(torch.cat([y, background], 1))
        return {"maps": [self.deform(z, self.offset(z)), y], "name": "awkward"}


def test_takes_a_module_as_it_is(device):
    module, background = Awkward().to(device).eval(), torch.rand(2, 3, 20, 24, device=device)
    example = torch.ones_like(background)
    fast = ct.accelerate(module, (example, background), SPARSE)
    assert example.eq(1).all()
    for frame in clip(background.shape, device):
        found, expected = fast(frame, background), module(frame.clone(), background)
        assert found["name"] == "awkward"
        assert_near(found["maps"], expected["maps"], 1e-4)


@pytest.mark.parametrize("delta", ["off", "lossless", "auto"])
def test_resnet(delta, device):
    module = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4, 10).to(device).eval()
    frames = list(clip((1, 3, 64, 64), device))
    fast = ct.accelerate(module, frames[0], delta)
    assert_near(
        [fast(frame) for frame in frames], [module(frame) for frame in frames], 0.1 if delta == "auto" else 1e-4
    )


def test_what_only_the_newer_exporter_knows():
    module = nn.Sequential(ct.Involution2d(16, 3), nn.RMSNorm(12)).eval()
    frames = list(clip((1, 16, 10, 12), "cpu", frames=2))
    assert_near(list(map(ct.accelerate(module, frames[0]), frames)), list(map(module, frames)), 1e-5)


def test_audits_in_sixteen_bits(device):
    module = convolutions().to(device, torch.bfloat16)
    frames = list(clip((1, 7, 64, 96), device, torch.bfloat16, 20))
    expected = list(map(module, frames))
    tight, loose = (
        ct.accelerate(module, frames[0], convoy.Rule(keep=keep, back_off=False)) for keep in ("50dB", "30dB")
    )
    assert_near(list(map(tight, frames)), expected, 2e-2)
    assert tight.statistics().audited > 50
    # A PSNR bounds the mean error, and no single value's.
    for frame, theirs in zip(frames, expected):
        assert (loose(frame) - theirs).double().square().mean().sqrt() < 10 ** (-30 / 20) * theirs.max()
    assert loose.statistics().audited > 30


def test_follows_the_weights(device):
    module, x = convolutions().to(device), torch.rand(1, 7, 16, 16, device=device)
    fast = ct.accelerate(module, x, SPARSE)

    class ThroughData(torch.optim.Optimizer):
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                parameter.data.add_(0.1)

    def step(optimizer):
        module(x).square().mean().backward()
        optimizer.step()

    for change in (
        lambda: step(torch.optim.SGD(module.parameters(), 1.0)),
        lambda: step(torch.optim.Adam(module.parameters(), 0.05, fused=True)),
        lambda: step(ThroughData(module.parameters(), {})),
        lambda: module.load_state_dict(convolutions().state_dict()),
        lambda: setattr(module[2], "bias", nn.Parameter(torch.rand(14, device=device))),
        lambda: module.__setitem__(3, nn.Tanh().eval()),
    ):
        before = fast(x)
        change()
        assert not torch.allclose(before, module(x), atol=1e-3)
        assert_near([fast(x)], [module(x)], 1e-5)
    fast(x)
    assert fast.statistics().frames == 2


def with_a_norm(device):
    return nn.Sequential(nn.Conv2d(7, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 4, 1)).to(device).eval()


def assert_follows(change, module, x, *accelerated):
    before = module(x)
    for fast in accelerated:
        fast(x)
    change()
    assert not torch.allclose(before, module(x), atol=1e-3)
    for fast in accelerated:
        assert_near([fast(x)], [module(x)], 1e-5)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_follows_writes_that_leave_no_version(mode, device):
    with mode():
        module, other, x = with_a_norm(device), with_a_norm(device), torch.rand(1, 7, 8, 8, device=device)
        early_alias = module[2].bias.data
        fast, twin = ct.accelerate(module, x, SPARSE), ct.accelerate(module, x, SPARSE)

        def average():
            for ours, theirs in zip(module.parameters(), other.parameters()):
                ours.data.mul_(0.9).add_(theirs.data, alpha=0.1)

        for change in (
            average,
            lambda: torch._foreach_mul_([parameter.data for parameter in module.parameters()], 1.1),
            lambda: module[0].weight.data[5, 3, 1, 2].add_(1),
            lambda: module[1].running_var.data[3].mul_(4),
            lambda: early_alias[1].add_(1),
            lambda: setattr(module[0].weight, "data", module[0].weight.data.transpose(2, 3)),
        ):
            assert_follows(change, module, x, fast, twin)


def test_follows_memory_that_others_hold():
    module, x = with_a_norm("cpu"), torch.rand(1, 7, 8, 8)
    module[0].share_memory()
    lent, shown = module[1].bias.detach().numpy().copy(), module[2].bias.detach().numpy()
    module[1].bias.data = torch.from_numpy(lent)
    fast = ct.accelerate(module, x, SPARSE)
    shown_later = module[1].weight.detach().numpy()
    for change in (lambda: module[0].bias.data.add_(1), *(partial(a.fill, 2) for a in (lent, shown, shown_later))):
        assert_follows(change, module, x, fast)


def test_unchanged_weights_are_neither_moved_nor_compared_nor_converted(device, monkeypatch):
    module, x = with_a_norm(device), torch.rand(1, 7, 8, 8, device=device)
    module.register_buffer("unused", torch.tensor(torch.nan, device=device))
    addresses = [parameter.data_ptr() for parameter in module.parameters()]
    fast = ct.accelerate(module, x, SPARSE)
    torch.save(module.state_dict(), io.BytesIO())
    module[0].weight.detach().cpu().numpy().sum()
    fast(x)
    monkeypatch.setattr(torch, "equal", None)
    for _ in range(2):
        module(x).sum().backward()
        fast(x)
    assert fast.statistics().frames == 3
    assert [parameter.data_ptr() for parameter in module.parameters()] == addresses


def test_a_stream_takes_tensors_on_a_gpu_that_is_not_current(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("it needs two GPUs")
    path, x = Path(__file__).parents[1] / "data/darknet/yolo-new-coords/model.cfg", torch.rand(1, 3, 16, 24)
    output = convoy.Model(path, backend="cuda:1").stream()(x.to("cuda:1"))
    assert (output.device.index, torch.cuda.current_device()) == (1, 0)
    assert_near([output.cpu()], [convoy.Model(path, backend="cpu").stream()(x)], 1e-4)


class Normalises(nn.Module):
    """It takes only the frame's type and shape for its constants, and keeps a result that it never reads."""

    def __init__(self):
        super().__init__()
        self.conv, self.gain, self.ramp = nn.Conv2d(7, 4, 3, bias=False), torch.rand(4, 1, 1), None
        self.register_buffer("mean", torch.rand(7, 1, 1))
        self.register_buffer("deviation", torch.rand(7, 1, 1) + 1)

    def forward(self, x):
        self.mean = self.mean.type_as(x)
        if self.ramp is None:
            self.ramp = torch.arange(8).to(x) + x.new_ones(1)
        self.last = self.conv((x - self.mean) / self.deviation.to(x) + self.ramp)
        return self.last * self.gain


def test_follows_weights_of_every_kind():
    module, x = Normalises().eval(), torch.rand(1, 7, 8, 8)
    fast = ct.accelerate(module, x, SPARSE)

    def reassign():
        for _ in range(2):  # The second may get the address that the first gave up.
            module.mean.data = module.mean + 1

    for change in (
        lambda: module.gain.mul_(2),
        lambda: setattr(module, "gain", torch.rand(4, 1, 1)),
        reassign,
        lambda: prune.l1_unstructured(module.conv, "weight", 0.5),
        lambda: module.conv.register_forward_hook(lambda layer, inputs, output: -output),
    ):
        before = fast(x)
        change()
        with pytest.raises(ValueError, match=r"\[1, 7, 4, 8\].*\[1, 7, 8, 8\]"):
            fast(x[:, :, :4])
        found = fast(x.double())
        assert not torch.allclose(before, module(x), atol=1e-3)
        assert_near([found], [module(x)], 1e-5)
    fast(x)
    assert fast.statistics().frames == 2


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.previous, self.history = step, None, []
        self.register_buffer("ring", torch.zeros(2, 7, 8, 8))

    def forward(self, x):
        return self.step(self, x)

    def starts_empty(self, x):
        change = x if self.previous is None else x - self.previous
        self.previous = x
        return change

    def appends(self, x):
        self.history.append(x.detach())
        return sum(self.history[-2:])

    def delays(self, x):
        output, self.previous = self.previous, x + 1
        return x * 2, output

    def writes_a_view(self, x):
        output = x + self.ring[1:]
        self.ring[1:].copy_(x)
        return output


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_refuses_state_of_every_kind(mode):
    for step, holder in (
        (Stateful.starts_empty, "Stateful.previous"),
        (Stateful.appends, "Stateful.history"),
        (Stateful.delays, "the module"),
        (Stateful.writes_a_view, "Stateful.ring"),
    ):
        with mode(), pytest.raises(convoy.UnsupportedError, match=f"{holder} carries values"):
            ct.accelerate(Stateful(step).eval(), torch.rand(1, 7, 8, 8))


class Ends(nn.Module):
    def __init__(self, end):
        super().__init__()
        self.conv, self.end = nn.Conv2d(7, 4, 1), end

    def forward(self, x, *unused):
        return self.end(self.conv(x))


def writes_a_reshaped_view(y):
    y.view(-1).add_(2)
    return y


def writes_under_a_view(y):
    half = y[:, :2]
    nn.functional.relu(y, inplace=True)
    return half + 1


def writes_slices(y):
    y[:, :2] *= 3
    y[:, 2:][:, 1:].relu_()
    return y


def builds_from_a_list(y):
    return y * torch.tensor([y.mean()]) / y.data.size(1)


@pytest.mark.parametrize("end", [writes_a_reshaped_view, writes_under_a_view, writes_slices, builds_from_a_list])
def test_what_a_trace_would_lose(end):
    module, frames = Ends(end).eval(), list(clip((1, 7, 10, 12), "cpu", frames=2))
    assert_near(list(map(ct.accelerate(module, frames[0], SPARSE), frames)), list(map(module, frames)), 1e-5)


def test_views_and_inference_mode(device):
    with torch.inference_mode():
        module, frames = convolutions().to(device), list(clip((1, 7, 16, 16), device))
        fast = ct.accelerate(module, frames[0], SPARSE, copy=False)
        first = fast(frames[0])
        assert fast(frames[1]).data_ptr() == first.data_ptr()
        assert_near([first], [module(frames[1])], 1e-5)


def test_runs_in_order_with_the_current_stream(gpu):
    module, frames = convolutions().to(gpu), list(clip((1, 7, 64, 96), gpu))
    fast, outputs = ct.accelerate(module, frames[0], SPARSE), []
    torch.cuda.synchronize()
    for frame in frames:
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros_like(frame)
            torch.cuda._sleep(10_000_000)
            outputs.append(fast(late.copy_(frame)))
    torch.cuda.synchronize()
    assert_near(outputs, [module(frame) for frame in frames], 1e-5)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_refuses_torchscript():
    with pytest.raises(convoy.UnsupportedError, match="TorchScript"):
        ct.accelerate(torch.jit.script(convolutions()), torch.rand(1, 7, 8, 8))


def test_says_why_not():
    x, module = torch.rand(1, 7, 8, 8), convolutions()
    with pytest.raises(ValueError, match="the module is in training mode.*call eval"):
        ct.accelerate(convolutions().train(), x)
    fast = ct.accelerate(module, x)
    with pytest.raises(ValueError, match=r"\[1, 7, 4, 8\].*\[1, 7, 8, 8\]"):
        fast(x[:, :, :4])
    with pytest.raises(ValueError, match="torch.Tensor, not ndarray"):
        fast(x.numpy())
    with pytest.raises(ValueError, match="no output depends on input1"):
        ct.accelerate(Ends(torch.relu).eval(), (x, x))
    with pytest.raises(convoy.UnsupportedError, match="Tensor.data"):
        ct.accelerate(Ends(lambda y: y + y.data).eval(), x)
    module[2].train()
    with pytest.raises(ValueError, match="the layer '2' is in training mode"):
        fast(x)
    assert_near([fast.eval()(x)], [module(x)], 1e-5)

    class Branches(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    class Remembers(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("average", torch.zeros(1, 7, 8, 8))

        def forward(self, x):
            self.average = 0.9 * self.average + 0.1 * x
            return self.average

    class Sorts(nn.Module):
        def forward(self, x):
            return x.topk(2).values

    for kind, words in ((Branches, "Tensor.__bool__"), (Remembers, "Remembers.average"), (Sorts, "TopK")):
        with pytest.raises(convoy.UnsupportedError, match=words):
            ct.accelerate(kind().eval(), x)


def test_a_stream_takes_and_gives_tensors(device):
    model = convoy.Model(Path(__file__).parents[1] / "data/darknet/groups/model.cfg", backend=str(device))
    stream, dense = model.stream(SPARSE), model.stream("off")
    for frame in clip(model.inputs[0][1], device, torch.bfloat16, 3):
        expected = torch.from_numpy(dense(frame.float().cpu().numpy()))
        for given in (frame, frame.float().requires_grad_(), frame.cpu()):
            for copy in (True, False):
                output = stream(given, copy=copy)
                assert output.device == given.device
                assert_near([output], [expected], 1e-5)
