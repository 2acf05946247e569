import enum
from collections.abc import Callable, Sequence
from typing import Any

_Ints = Sequence[int]
_Flags = Sequence[bool]
_Sides = tuple[float, float, float, float]

version: str
most_threads: int

class Device:
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    def set_threads(self, threads: int, /) -> None: ...
    def use_openmp_threads(self) -> None: ...
    def prefer_openmp_threads(self) -> None: ...

def open_device(choice: str, /) -> Device: ...
def choose_device(choice: str, /) -> tuple[Device, str]: ...

class DType(enum.Enum):
    float32 = 0
    float16 = 1
    bfloat16 = 2
    float64 = 3

class TensorDesc:
    def __init__(self, dtype: DType, shape: _Ints, strides: _Ints, /) -> None: ...

class Op:
    def check(self, inputs: Sequence[TensorDesc], /) -> None: ...

def copy(wanted: _Flags, /) -> Op: ...
def cat_conv2d(
    wanted: _Flags, stride: _Ints, padding: _Ints, dilation: _Ints, images: int, bias: bool, relu: bool, /
) -> Op: ...
def deform_conv2d(wanted: _Flags, stride: _Ints, padding: _Ints, dilation: _Ints, mask: bool, bias: bool, /) -> Op: ...
def deform_aggregate(
    wanted: _Flags,
    stride: _Ints,
    padding: _Ints,
    dilation: _Ints,
    kernel_size: _Ints,
    groups: int,
    offset_scale: float,
    remove_center: bool,
    packed: bool,
    /,
) -> Op: ...
def involution2d(
    wanted: _Flags, stride: _Ints, padding: _Ints, dilation: _Ints, kernel_size: _Ints, bias: bool, /
) -> Op: ...
def fused_involution2d(
    wanted: _Flags, stride: _Ints, padding: _Ints, dilation: _Ints, kernel_size: _Ints, bias: bool, /
) -> Op: ...

class Plans:
    def __init__(self, op: Op, exact: bool, allow_tf32: bool, exchange_api: object, /) -> None: ...
    def add(
        self,
        operands: Sequence[Any],
        device: Device,
        inputs: Sequence[TensorDesc],
        outputs: Sequence[TensorDesc],
        new_outputs: Sequence[Callable[[], Any]],
        scratch_maker: Callable[[int], Callable[[], Any]],
        /,
    ) -> None: ...
    def run(self, operands: Sequence[Any], stream: int, captured: bool, keeps_scratch: bool, /) -> list[Any] | None: ...

class Decoder(enum.Enum):
    auto = 0
    none = 1
    yolov5 = 2
    yolov8 = 3
    yolox = 4

class ChannelOrder(enum.Enum):
    rgb = 0
    bgr = 1

class Fit(enum.Enum):
    stretch = 0
    letterbox = 1
    letterbox_top_left = 2
    crop = 3

class Resizing(enum.Enum):
    darknet = 0
    opencv = 1
    pillow_bilinear = 2
    pillow_bicubic = 3

class InputFormat:
    channel_order: ChannelOrder
    scale: float
    mean: list[float]
    deviation: list[float]
    fit: Fit
    crop_fraction: float
    resizing: Resizing
    fill: float
    fit_width: int

class Model:
    input: InputFormat
    @property
    def classes(self) -> int: ...
    @property
    def inputs(self) -> list[tuple[str, list[int]]]: ...
    @property
    def outputs(self) -> list[tuple[str, list[int]]]: ...

def load_model(
    path: bytes,
    weights: bytes,
    size: _Ints,
    picture: _Ints,
    input_shapes: dict[str, _Ints],
    outputs: Sequence[str],
    decoder: Decoder,
    /,
) -> Model: ...

class Network: ...

def make_network(
    device: Device,
    model: Model,
    precision: str,
    exact: bool,
    native_outputs: bool,
    channels_last_outputs: bool,
    outputs_in_place: bool,
    /,
) -> Network: ...
def draw_mask(box: _Sides, extent: _Sides, logits: Any, canvas: Any, /) -> None: ...
def class_names(model: Model, path: bytes, /) -> list[bytes]: ...
def find_classes(wanted: Sequence[str], names: Sequence[str], classes: int, /) -> list[int]: ...

class Keep: ...

def parse_keep(words: str, /) -> Keep: ...

class RuleBase(enum.Enum):
    off = 0
    lossless = 1
    auto = 2

class RuleChoice:
    base: RuleBase | None
    keep: Keep | None
    level: float | None
    radius: int | None
    layer_threshold: float | None
    refresh_period: int | None
    back_off: bool
    sweep_period: int | None
    audits: bool
    def use_profile(self, path: bytes, /) -> None: ...

class Runner:
    def __init__(self, network: Network, streams: int, rule: RuleChoice, queue: int | None, /) -> None: ...
    @property
    def queue(self) -> int: ...
    def run(self, feeds: Sequence[tuple[int, int, Any]], /) -> None: ...
    def wait(self) -> None: ...
    def view_output(self, stream: int, index: int, /) -> Any: ...
    def copy_output(self, stream: int, index: int, /) -> Any: ...
    def read_output(self, stream: int, index: int, target: Any, /) -> None: ...
    def detect(
        self, streams: _Ints, threshold: float | None, nms: float | None, max_detections: int | None, classes: _Ints, /
    ) -> list[tuple[list[tuple[int, float, _Sides, dict[str, Any] | None]], tuple[int, int]]]: ...
    def probabilities(self, stream: int, /) -> list[float]: ...
    def reset(self, stream: int, /) -> None: ...
    def statistics(
        self, stream: int, /
    ) -> tuple[int, int, float, float | None, str | None, int, str | None, float | None]: ...
    def misses_keep(self, stream: int, /) -> bool: ...

class Evaluation:
    def add(self, pictures: Sequence[tuple[Any, float, bytes]], /) -> None: ...
    def report(self) -> tuple[str, str]: ...

def make_evaluation(
    network: Network,
    reference: Network,
    truth: bytes,
    rules: Sequence[RuleChoice],
    fps: Sequence[float | None],
    threshold: float | None,
    nms: float | None,
    classes: _Ints,
    names: Sequence[str],
    /,
) -> Evaluation: ...
