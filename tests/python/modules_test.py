"""Checkpoints load, and the modules train."""

import copy

import convoy
import convoy.torch as ct
import pytest
import torch
import torchvision
from formulas import aggregate, assert_near, involution
from torch import nn
from torch.nn import functional as F


def checkpoint(device, **shapes):
    return {key.replace("__", "."): 0.3 * torch.randn(shape, device=device) for key, shape in shapes.items()}


def loaded(module, state, device):
    module.to(device).load_state_dict(state)
    return module.eval()


def test_torchvisions_checkpoint(device):
    arguments = (6, 8, (3, 2), (2, 1), 1, (2, 1), 2)
    theirs = torchvision.ops.DeformConv2d(*arguments).to(device)
    x, offset = torch.randn(2, 6, 9, 9, device=device), torch.randn(2, 36, 4, 10, device=device)
    ours = loaded(ct.DeformConv2d(*arguments), theirs.state_dict(), device)
    assert_near([ours(x, offset)], [theirs(x, offset)], 2e-5)


@pytest.mark.parametrize("key", ["conv_offset", "conv_offset_mask"])
def test_self_contained_deformable_checkpoints(key, device):
    state = checkpoint(device, weight=(5, 4, 3, 3), bias=5, **{f"{key}__weight": (54, 4, 3, 3), f"{key}__bias": 54})
    nested = {f"0.{name}": value for name, value in state.items()}
    ours = loaded(nn.Sequential(ct.DeformConv2dPack(4, 5, 3, padding=1, deform_groups=2)), nested, device)
    assert f"0.{key}.bias" in nested
    x = torch.randn(2, 4, 7, 8, device=device)
    both = F.conv2d(x, state[f"{key}.weight"], state[f"{key}.bias"], padding=1)
    mask = both[:, 36:].sigmoid()
    expected = torchvision.ops.deform_conv2d(x, both[:, :36], state["weight"], state["bias"], padding=1, mask=mask)
    assert_near([ours(x)], [expected], 2e-5)


@pytest.mark.parametrize(("stride", "size"), [(1, 9), (2, 8), (2, 7)])
def test_rednets_checkpoint(stride, size, device):
    state = checkpoint(
        device, conv1__conv__weight=(8, 32, 1, 1), conv2__conv__weight=(98, 8, 1, 1), conv2__conv__bias=98
    )
    norm = {name: torch.rand(8, device=device) + 0.5 for name in ("running_mean", "running_var", "weight", "bias")}
    ours = loaded(ct.Involution2d(32, 7, stride), state | {f"conv1.bn.{k}": v for k, v in norm.items()}, device)
    x = torch.randn(2, 32, size, size, device=device)
    hidden = F.batch_norm(F.conv2d(F.avg_pool2d(x, stride, ceil_mode=True), state["conv1.conv.weight"]), **norm).relu()
    kernel = F.conv2d(hidden, state["conv2.conv.weight"], state["conv2.conv.bias"])
    expected = involution(x, kernel, None, stride, 3, 1, (7, 7))
    assert_near([ours(x)], [expected], 2e-5)
    with torch.no_grad():
        assert_near([ours(x)], [expected], 2e-5)
        ours.conv2.conv.register_forward_hook(lambda layer, inputs, output: 2 * output)
        assert_near([ours(x)], [2 * expected], 2e-5)


def test_concatenating_checkpoint(device):
    counts = (15, 5, 34, 42, 7, 9, 88, 233)
    theirs = nn.Conv2d(sum(counts), 123, 3, padding=1).to(device)
    images = [torch.randn(1, count, 17, 17, device=device) for count in counts]
    ours = loaded(ct.CatConv2d(counts, 123, 3, relu=True), theirs.state_dict(), device)
    assert_near([ours(images)], [theirs(torch.cat(images, 1)).relu()], 2e-5)


def linear(state, name, x):
    return F.linear(x, state[f"{name}.weight"], state[f"{name}.bias"])


def linears(**outputs):
    shapes = {f"{name}__weight": (count, 8) for name, count in outputs.items()}
    return shapes | {f"{name}__bias": count for name, count in outputs.items()}


WINDOW = ((3, 3), (1, 1), (1, 1), (1, 1), 2, 1.0, False)


def test_dcnv3s_checkpoint(device):
    depthwise = {"dw_conv__0__weight": (8, 1, 3, 3), "dw_conv__0__bias": 8}
    norm = {"dw_conv__1__1__weight": 8, "dw_conv__1__1__bias": 8}
    state = checkpoint(device, **depthwise, **norm, **linears(offset=36, mask=18, input_proj=8, output_proj=8))
    x = torch.randn(2, 5, 6, 8, device=device)
    features = F.conv2d(x.movedim(3, 1), state["dw_conv.0.weight"], state["dw_conv.0.bias"], padding=1, groups=8)
    features = F.layer_norm(features.movedim(1, 3), [8], state["dw_conv.1.1.weight"], state["dw_conv.1.1.bias"], 1e-6)
    mask = linear(state, "mask", F.gelu(features)).unflatten(3, (2, 9)).softmax(4)
    sampled = aggregate(linear(state, "input_proj", x), linear(state, "offset", F.gelu(features)), mask, *WINDOW)
    assert_near([loaded(ct.DCNv3(8, group=2), state, device)(x)], [linear(state, "output_proj", sampled)], 2e-5)


def test_dcnv4s_checkpoint(device):
    state = checkpoint(device, **linears(offset_mask=56, value_proj=8, output_proj=8))
    x = torch.randn(2, 5, 6, 8, device=device)
    sampled = aggregate(linear(state, "value_proj", x), linear(state, "offset_mask", x), None, *WINDOW)
    found = loaded(ct.DCNv4(8, group=2), state, device)(x.flatten(1, 2), (5, 6))
    assert_near([found], [linear(state, "output_proj", sampled).flatten(1, 2)], 2e-5)


@pytest.mark.parametrize("block", [ct.DCNv3, ct.DCNv4])
def test_blocks_take_an_empty_batch(block, device):
    x = torch.zeros(0, 5, 6, 8, device=device)
    assert block(8, group=2, center_feature_scale=True).to(device)(x).shape == x.shape


FILTERS = {"in_channels": 4, "out_channels": 6, "kernel_size": 3}
BAD_FILTERS = {
    "in_channels": [0, -4, 4.0],
    "out_channels": [0, -6],
    "kernel_size": [0, -3, (3, 0), (3, 3, 3), 2.5],
    "stride": [0, (-1, 1)],
    "padding": [-1, (0, -1), "same"],
    "dilation": [0, -1, (1, 0), None],
}
BAD_GROUPS = [0, -2, 3]
BAD_BLOCKS = {
    "channels": [0, -64],
    "kernel_size": [0, -3],
    "dw_kernel_size": [0, -3, 4],
    "stride": [0, -1, 2],
    "pad": [-1, 0, 2],
    "dilation": [0, -1],
    "group": BAD_GROUPS,
    "offset_scale": [float("nan"), float("inf")],
}
BAD_INVOLUTIONS = {
    "channels": [0, -16],
    "kernel_size": [0, -3, 4],
    "stride": [0, -1],
    "group_channels": BAD_GROUPS,
    "reduction": [0, -1, 17],
}
CONSTRUCTORS = [
    (ct.DeformConv2d, FILTERS, BAD_FILTERS | {"groups": [*BAD_GROUPS, 4]}),
    (ct.DeformConv2dPack, FILTERS, BAD_FILTERS | {"groups": BAD_GROUPS, "deform_groups": BAD_GROUPS}),
    (ct.CatConv2d, FILTERS, BAD_FILTERS | {"in_channels": [0, -4, [], [4, 0], [5, -1]]}),
    (ct.Involution2d, {"channels": 16, "kernel_size": 3}, BAD_INVOLUTIONS),
    (ct.DCNv3, {}, BAD_BLOCKS),
    (ct.DCNv4, {}, BAD_BLOCKS),
    (ct.DCNv3, {"kernel_size": 1, "pad": 0}, {"remove_center": [True]}),
    (ct.DCNv4, {"kernel_size": 2, "dilation": 2}, {"remove_center": [True]}),
]


@pytest.mark.parametrize(("layer", "good", "bad"), CONSTRUCTORS)
def test_a_constructor_names_the_argument_that_makes_no_layer(layer, good, bad):
    layer(**good)
    for name, values in bad.items():
        for value in values:
            with pytest.raises(convoy.InvalidArgumentError, match=rf"^{name}\b"):
                layer(**good | {name: value})


class Bottleneck(nn.Module):
    def __init__(self, middle):
        super().__init__()
        norm = nn.BatchNorm2d
        self.body = nn.Sequential(
            nn.Conv2d(32, 16, 1), norm(16), nn.ReLU(), middle, norm(16), nn.ReLU(), nn.Conv2d(16, 32, 1), norm(32)
        )

    def forward(self, x):
        return (x + self.body(x)).relu()


MIDDLES = {"rednet": lambda: ct.Involution2d(16, 7), "deformable": lambda: ct.DeformConv2dPack(16, 16, 3, padding=1)}


def classifier(kind):
    """Only the blocks see more than one pixel, so only they can tell the stripes' direction."""
    blocks = [Bottleneck(MIDDLES[kind]()) for _ in range(2)]
    return nn.Sequential(nn.Conv2d(1, 32, 1), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 4))


def stripes(count, device):
    labels = torch.randint(4, (count,))
    angle = (labels * torch.pi / 4).view(-1, 1, 1, 1)
    along = torch.arange(10.0) * angle.cos() + torch.arange(10.0).view(-1, 1) * angle.sin()
    images = (1.5 * along + 7 * torch.rand_like(angle)).sin() + 0.3 * torch.randn_like(along)
    return images.to(device), labels.to(device)


@pytest.mark.parametrize("kind", MIDDLES)
def test_trains_under_autocast(kind, device):
    network = classifier(kind).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    scaler = torch.amp.GradScaler(device.type, 1024.0, enabled=device.type == "cuda")
    losses = []
    for _ in range(200):
        images, labels = stripes(16, device)
        with torch.autocast(device.type):
            loss = F.cross_entropy(network(images), labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.detach())
    losses = torch.stack(losses)
    print(f"{kind} on {device}: the loss falls from {losses[:5].mean():.3f} to {losses[-20:].mean():.3f}")
    assert losses.isfinite().all()
    assert losses[-20:].mean() < 0.25 * losses[:5].mean()


class Joined(nn.Module):
    def __init__(self):
        super().__init__()
        self.deform = ct.DeformConv2dPack(1, 16, 3, padding=1)
        self.involution = ct.Involution2d(16, 3)
        self.aggregation = ct.DCNv4(16, group=2)
        self.joined = ct.CatConv2d([1, 16], 4, 1)

    def forward(self, x):
        features = self.aggregation(self.involution(self.deform(x)).movedim(1, 3)).movedim(3, 1)
        return self.joined([x, features]).amax((2, 3))


def train(network, images, labels):
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        F.cross_entropy(network(images), labels).backward()
        optimizer.step()


def train_a_half(rank, network, images, labels, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    network = copy.deepcopy(network)  # What was sent is memory that the processes share.
    train(nn.parallel.DistributedDataParallel(network), images.chunk(2)[rank], labels.chunk(2)[rank])
    torch.save(network.state_dict(), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_train_as_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.manual_seed(0)
    network = Joined().eval()  # Batch statistics would differ between the halves.
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.2)
    before = copy.deepcopy(network)
    images, labels = stripes(8, "cpu")
    torch.multiprocessing.spawn(train_a_half, (network, images, labels, tmp_path), 2)
    train(network, images, labels)
    assert not any(map(torch.equal, before.parameters(), network.parameters()))
    for rank in range(2):
        assert_near(torch.load(tmp_path / f"{rank}.pt").values(), network.state_dict().values(), 1e-4)
