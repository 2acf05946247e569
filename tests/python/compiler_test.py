"""The dispatcher, torch.compile and the exporters."""

import convoy
import convoy.torch as ct
import pytest
import torch
from formulas import NAMES, assert_near, problem, with_gradients
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

each_function = pytest.mark.parametrize("name", NAMES)


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "convoy":
            self.found.append((func, args))
        return func(*args, **(kwargs or {}))


@each_function
def test_opcheck(name, device):
    case = problem(name, 0, device, torch.float32, small=True)
    with Calls() as calls:
        with_gradients(case.ours, case.tensors)
    assert [op.__name__ for op, _ in calls.found] == [f"{name}.default", f"{name}_backward.default"]
    for (op, (operands, *settings)), differentiable in zip(calls.found, (True, False)):
        torch.library.opcheck(op, ([t.detach().requires_grad_(differentiable) for t in operands], *settings))


@each_function
def test_meta_tensors(name):
    case = problem(name, 3)
    assert case.ours(*[t.to("meta") for t in case.tensors]).shape == case.ours(*case.tensors).shape


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = ct.DeformConv2dPack(4, 16, 3, padding=1, deform_groups=2, bias=False)
        self.second = ct.Involution2d(16, 3, 2, group_channels=8)
        self.third = ct.DeformConv2dPack(16, 8, (3, 1), padding=(1, 0), groups=2, modulated=False)
        self.joined = ct.CatConv2d([16, 8], 16, 3, relu=True)
        self.v3 = ct.DCNv3(16, group=2, offset_scale=2.0, center_feature_scale=True)
        self.v4 = ct.DCNv4(16, group=2, dw_kernel_size=3, remove_center=True)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.2)

    def forward(self, x):
        x = self.second(self.first(x))
        return self.v4(self.v3(self.joined([x, self.third(x)]).permute(0, 2, 3, 1)))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_as_one_graph(dynamic, device):
    torch.compiler.reset()
    network = Everything().to(device).eval()
    compiled = torch.compile(network, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for index, size in enumerate([(2, 4, 10, 12), (3, 4, 14, 18)][: 1 + dynamic]):
        x = torch.randn(size, device=device)
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            assert_near(with_gradients(compiled, [x]), with_gradients(network, [x]), 1e-5)


def test_compiles_under_autocast_without_gradients(device):
    torch.compiler.reset()
    network, x = Everything().to(device).eval(), torch.randn(2, 4, 10, 12, device=device)
    with torch.no_grad(), torch.autocast(device.type, torch.bfloat16):
        found = torch.compile(network, fullgraph=True, backend="aot_eager")(x)
        assert found.dtype == torch.bfloat16
        assert_near([found], [network(x)], 1.6e-2)


def test_compiles_under_a_default_device(device):
    """That is a function mode, under which the functions look for torch.fx's symbols."""
    torch.compiler.reset()
    network, x = Everything().to(device).eval(), torch.randn(2, 4, 10, 12, device=device)
    with device:
        assert_near([torch.compile(network, fullgraph=True, backend="eager")(x)], [network(x)], 1e-5)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_holds_the_ops(strict):
    torch.manual_seed(0)
    network, x = Everything().eval(), torch.randn(2, 4, 10, 12)
    program = torch.export.export(network, (torch.zeros_like(x),), strict=strict)
    ops = {str(node.target) for node in program.graph.nodes if str(node.target).startswith("convoy.")}
    assert ops == {f"convoy.{name}.default" for name in NAMES}
    assert_near([program.module()(x)], [network(x)], 1e-5)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore")
def test_a_trace_is_the_same_without_gradients():
    network, x = Everything().eval(), torch.randn(2, 4, 10, 12)
    assert_near([torch.jit.trace(network, torch.zeros_like(x))(x)], [network(x)], 1e-5)


def test_inductor(device):
    """It checks each result's strides against those that were promised."""
    torch.compiler.reset()
    cases = [problem(name, 2, device, torch.float32) for name in NAMES]
    tensors = [t.contiguous(memory_format=torch.channels_last) if t.dim() == 4 else t for c in cases for t in c.tensors]
    functions = [(case.ours, len(case.tensors)) for case in cases]

    def all_four(*given):
        outputs = []
        for function, count in functions:
            outputs.append(function(*given[:count]).flatten())
            given = given[count:]
        return torch.cat(outputs)

    assert_near(
        with_gradients(torch.compile(all_four, fullgraph=True), tensors), with_gradients(all_four, tensors), 1e-5
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_convoy_reads_back_an_export(dynamo, tmp_path):
    import onnx

    torch.manual_seed(0)
    network, path = Everything().eval(), tmp_path / "everything.onnx"
    torch.onnx.export(network, (torch.randn(1, 4, 10, 12),), path, dynamo=dynamo, verbose=False)
    onnx.checker.check_model(path)
    ops = {(node.domain, node.op_type) for node in onnx.load(path).graph.node}
    assert ops >= {("", "DeformConv"), ("ai.convoy", "Involution"), ("ai.convoy", "DeformAggregate")}
    x = torch.randn(1, 4, 10, 12)
    assert_near([convoy.Model(path, backend="cpu").stream()(x)], [network(x)], 1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_an_export_keeps_open_sizes(dynamo, tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(Everything().first, ct.Involution2d(16, 3, 2), nn.Upsample(scale_factor=2)).eval()
    auto = torch.export.Dim.AUTO
    open_sizes = {"dynamic_shapes": [{2: auto, 3: auto}]} if dynamo else {"dynamic_axes": {"x": [2, 3]}}
    path = tmp_path / "open.onnx"
    torch.onnx.export(network, (torch.randn(1, 4, 10, 12),), path, input_names=["x"], dynamo=dynamo, **open_sizes)
    x = torch.randn(1, 4, 16, 22)
    assert_near([convoy.Model(path, backend="cpu", size=(22, 16)).stream()(x)], [network(x)], 1e-4)
