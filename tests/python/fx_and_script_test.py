"""torch.fx and TorchScript."""

import copy
import inspect
import pickle
import subprocess
import sys

import convoy
import convoy.torch as ct
import numpy as np
import pytest
import torch
from formulas import NAMES, assert_near, problem, with_gradients
from torch import Tensor, fx, nn
from torch.nn.utils import prune
from torchvision.models.feature_extraction import create_feature_extractor, get_graph_node_names

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
needs_script = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")

IMAGE, TOKENS = (2, 8, 6, 6), (2, 36, 8)
NHWC = (2, 5, 6, 8)
LAYERS = {
    "deform": (lambda: ct.DeformConv2d(8, 4, (3, 1), (2, 1), (1, 0), groups=2), [IMAGE, (2, 12, 3, 6), (2, 6, 3, 6)]),
    "deform_bare": (lambda: ct.DeformConv2d(8, 4, 3, bias=False), [IMAGE, (2, 18, 4, 4)]),
    "pack": (lambda: ct.DeformConv2dPack(8, 4, 3, padding=1, deform_groups=np.int64(2)), [IMAGE]),
    "pack_v1": (lambda: ct.DeformConv2dPack(8, 4, 3, dilation=2, bias=False, modulated=False), [IMAGE]),
    "cat": (lambda: ct.CatConv2d([8, 3], 4, 3, relu=True), [IMAGE, (2, 3, 6, 6)]),
    "involution": (lambda: ct.Involution2d(8, 3, group_channels=4), [IMAGE]),
    "involution_strided": (lambda: ct.Involution2d(8, 3, 2, group_channels=4), [IMAGE]),
    "v3": (lambda: ct.DCNv3(8, group=2), [NHWC]),
    "v3_full": (lambda: ct.DCNv3(8, group=2, offset_scale=2, center_feature_scale=True, remove_center=True), [NHWC]),
    "v4": (lambda: ct.DCNv4(8, group=2), [NHWC]),
    "v4_full": (lambda: ct.DCNv4(8, group=2, dw_kernel_size=3, center_feature_scale=True), [TOKENS]),
}
each_layer = pytest.mark.parametrize("kind", LAYERS)
each_function = pytest.mark.parametrize("name", NAMES)


def layer_and_inputs(kind, device="cpu"):
    torch.manual_seed(0)
    make, shapes = LAYERS[kind]
    layer = make().to(device).eval()
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.3)
    return layer, [torch.randn(shape, device=device) for shape in shapes]


def arguments(kind, tensors):
    return [list(tensors)] if kind == "cat" else tensors


def results(module, kind, tensors):
    """The output, and the gradients of the inputs and of the parameters."""
    parameters = [parameter for _, parameter in sorted(module.named_parameters())]
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    output = module(*arguments(kind, leaves))
    return [output, *torch.autograd.grad(output.square().sum(), leaves + parameters)]


def calls(traced):
    return [(node.op, node.target) for node in traced.graph.nodes if node.op.startswith("call_")]


class Holder(nn.Module):
    def __init__(self, layer, count):
        super().__init__()
        self.layer, self.count = layer, count

    def forward(self, given):
        tensors = [given[index] for index in range(self.count)]
        return self.layer(tensors) if isinstance(self.layer, ct.CatConv2d) else self.layer(*tensors)


def test_every_public_name_is_covered():
    covered = {type(make()).__name__ for make, _ in LAYERS.values()} | set(NAMES)
    assert set(ct.__all__) - covered == {"Accelerated", "accelerate", "use_exact_mode"}


@each_layer
def test_a_module_is_one_node(kind, device):
    layer, tensors = layer_and_inputs(kind, device)
    holder = Holder(layer, len(tensors))
    traced = fx.symbolic_trace(holder)
    assert calls(traced)[len(tensors) :] == [("call_module", "layer")]
    assert torch.equal(traced(tensors), holder(tensors))
    for names in get_graph_node_names(holder):
        assert names[1 + len(tensors) :] == ["layer"]
    assert torch.equal(create_feature_extractor(holder, ["layer"])(tensors)["layer"], holder(tensors))


@each_layer
def test_a_module_traces_as_the_root(kind):
    layer, tensors = layer_and_inputs(kind)
    with torch.no_grad():
        traced = fx.symbolic_trace(layer)
    assert sum(getattr(target, "__name__", "") in NAMES for _, target in calls(traced)) == 1
    assert_near(results(traced, kind, tensors), results(layer, kind, tensors), 1e-6)


def test_a_leafs_hooks_run_once():
    layer, (x,) = layer_and_inputs("pack")
    prune.l1_unstructured(layer, "weight", 0.5)
    layer.register_forward_hook(lambda layer, inputs, output: 2 * output)
    assert torch.equal(fx.symbolic_trace(nn.Sequential(layer))(x), layer(x))


def test_other_modules_are_traced_as_before():
    traced = fx.symbolic_trace(nn.Sequential(Holder(nn.ReLU(), 1)))
    assert calls(traced)[1:] == [("call_module", "0.layer")]


@each_function
@pytest.mark.parametrize("seed", [0, 1])
def test_a_function_is_one_node(name, seed, device):
    case = problem(name, seed, device, torch.float32, small=True)
    count = len(case.tensors)
    traced = fx.symbolic_trace(lambda given: case.ours(*[given[index] for index in range(count)]))
    assert calls(traced)[count:] == [("call_function", getattr(ct, name))]
    for graph in (traced, copy.deepcopy(traced), pickle.loads(pickle.dumps(traced))):
        found = with_gradients(lambda *given, graph=graph: graph(given), case.tensors)
        assert_near(found, with_gradients(case.ours, case.tensors), 0)


@each_function
def test_any_one_tensor_may_be_symbolic(name):
    case = problem(name, 0, "cpu", torch.float32, small=True)

    def with_symbol(index):
        return fx.symbolic_trace(lambda x: case.ours(*case.tensors[:index], x, *case.tensors[index + 1 :]))

    for index, tensor in enumerate(case.tensors):
        traced = with_symbol(index)
        assert calls(traced) == [("call_function", getattr(ct, name))]
        assert torch.equal(traced(tensor), case.ours(*case.tensors))


def accelerated():
    return ct.accelerate(nn.Conv2d(3, 4, 3).eval(), torch.rand(1, 3, 8, 8))


def test_an_accelerated_module_is_one_node():
    fast, x = accelerated(), torch.rand(1, 3, 8, 8)
    traced = fx.symbolic_trace(nn.Sequential(fast))
    assert calls(traced) == [("call_module", "0")]
    assert_near([traced(x)], [fast.module(x)], 1e-5)


@needs_script
def test_an_accelerated_module_says_why_it_does_not_script():
    with pytest.raises(convoy.UnsupportedError, match="script the original module"):
        torch.jit.script(nn.Sequential(accelerated()))


@needs_script
@each_layer
def test_a_scripted_module(kind, device):
    layer, tensors = layer_and_inputs(kind, device)
    scripted = torch.jit.script(layer)
    assert scripted.state_dict().keys() == layer.state_dict().keys()
    for _ in range(3):  # TorchScript optimises a graph after it has profiled it.
        assert_near(results(scripted, kind, tensors), results(layer, kind, tensors), 1e-5)
    given = arguments(kind, tensors)
    with torch.inference_mode():
        assert_near([torch.jit.freeze(scripted)(*given)], [layer(*given)], 1e-5)


@needs_script
@each_layer
def test_a_scripted_module_under_autocast(kind, device):
    layer, tensors = layer_and_inputs(kind, device)
    scripted, given = torch.jit.script(layer), arguments(kind, tensors)
    with torch.autocast(device.type, torch.bfloat16):
        for _ in range(3):
            found, expected = scripted(*given), layer(*given)
            assert found.dtype == expected.dtype
            assert_near([found], [expected], 3e-2)


@needs_script
def test_scripted_dcnv4_takes_a_shape():
    layer, (x,) = layer_and_inputs("v4_full")
    assert_near([torch.jit.script(layer)(x, (4, 9))], [layer(x, (4, 9))], 1e-6)


@needs_script
def test_a_traced_graph_scripts():
    layer, tensors = layer_and_inputs("v4_full")
    scripted = torch.jit.script(fx.symbolic_trace(layer))
    assert_near([scripted(*tensors)], [layer(*tensors)], 1e-6)


@needs_script
def test_another_process_loads_the_scripts(tmp_path):
    for kind in LAYERS:
        layer, tensors = layer_and_inputs(kind)
        given = arguments(kind, tensors)
        torch.jit.script(layer).save(tmp_path / f"{kind}.script")
        torch.save((given, layer(*given)), tmp_path / f"{kind}.case")
    program = (
        "import sys, torch, convoy.torch\n"
        "for kind in sys.argv[2:]:\n"
        "    given, expected = torch.load(f'{sys.argv[1]}/{kind}.case')\n"
        "    torch.testing.assert_close(torch.jit.load(f'{sys.argv[1]}/{kind}.script')(*given), expected)\n"
        "    print(kind)\n"
    )
    done = subprocess.run([sys.executable, "-B", "-c", program, tmp_path, *LAYERS], capture_output=True, text=True)
    assert done.stdout.split() == list(LAYERS), done.stderr


@needs_script
@each_function
def test_a_scripted_function(name, device, monkeypatch):
    scripted = torch.jit.script(getattr(ct, name))
    for seed in range(4):
        case = problem(name, seed, device)
        expected = with_gradients(case.ours, case.tensors)
        with monkeypatch.context() as patch:
            patch.setattr(ct, name, scripted)
            assert_near(with_gradients(problem(name, seed, device).ours, case.tensors), expected, 0)


@needs_script
@each_function
def test_a_script_has_the_functions_arguments(name):
    def defaults(function):
        shown = [(each.name, each.default) for each in inspect.signature(function).parameters.values()]
        return [(name, (value, value) if type(value) is int else value) for name, value in shown]

    function = getattr(ct, name)
    assert defaults(function.__prepare_scriptable__()) == defaults(function)


@needs_script
def test_a_script_calls_the_functions_with_any_form_of_size(device):
    def chain(x: Tensor, offset: Tensor, weight: Tensor, padding: tuple[int, int]) -> Tensor:
        x = ct.deform_conv2d(x, offset, weight, stride=1, padding=padding, dilation=[1, 1], mask=None)
        x = ct.involution2d(x, offset, padding=1, kernel_size=3)
        x = ct.involution2d(x, offset, padding=padding, kernel_size=(3, 3))
        x = ct.cat_conv2d([x[:, :1], x[:, 1:]], weight, padding=1, relu=True)
        nhwc = offset.permute(0, 2, 3, 1)
        return ct.deform_aggregate(x.permute(0, 2, 3, 1), nhwc, nhwc[..., :9], padding=padding)

    scripted = torch.jit.script(chain)
    tensors = [torch.randn(shape, device=device) for shape in [(2, 4, 5, 6), (2, 18, 5, 6), (4, 4, 3, 3)]]
    found = with_gradients(lambda *given: scripted(*given, (1, 1)), tensors)
    assert_near(found, with_gradients(lambda *given: chain(*given, (1, 1)), tensors), 1e-5)


@needs_script
def test_a_scripts_error_names_the_cause():
    with pytest.raises(RuntimeError, match="needs kernel_size"):
        torch.jit.script(ct.involution2d)(torch.ones(1, 4, 5, 5), torch.ones(1, 9, 3, 3))
