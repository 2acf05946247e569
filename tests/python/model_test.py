"""`convoy.Model` and its streams, with NumPy alone."""

import ast
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import convoy
import numpy as np
import pytest

CASES = Path(__file__).parents[1] / "data/darknet"
DETECTOR = CASES / "yolo-new-coords"
SPARSE = convoy.Rule(back_off=False)


def assert_near(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def clip(first, frames=4):
    for index in range(frames):
        frame = first.copy()
        frame[..., 2:4, 3 * index : 3 * index + 2] += 0.5
        yield frame


@pytest.fixture
def model(backend):
    return convoy.Model(DETECTOR / "model.cfg", backend=backend)


@pytest.fixture
def frame():
    return np.load(DETECTOR / "input.npy")


@pytest.mark.parametrize("delta", ["off", None, "lossless", "auto"])
def test_gives_darknets_outputs(delta, backend):
    folder = CASES / "grey-dilated-two-heads"
    model = convoy.Model(folder / "model.cfg", backend=backend)
    outputs = model.stream(delta=delta)(np.load(folder / "input.npy"))
    assert [output.shape for output in outputs] == [shape for _, shape in model.outputs]
    for index, output in enumerate(outputs):
        assert_near(output, np.load(folder / f"output{index}.npy"))


def test_sparse_frames_give_the_dense_bits(backend, frame):
    model = convoy.Model(DETECTOR / "model.cfg", backend=backend, exact=True)
    sparse, dense = model.stream(SPARSE), model.stream("off")
    np.testing.assert_array_equal([sparse(x) for x in clip(frame)], [dense(x) for x in clip(frame)])
    assert (sparse.statistics().frames, sparse.statistics().dense_frames) == (4, 1)
    assert sparse.statistics().work_share < 0.7
    sparse.reset()
    sparse(frame)
    assert sparse.statistics().dense_frames == 2


def test_a_level_hides_small_changes(model, frame):
    stream = model.stream(convoy.Rule(level=10, back_off=False))
    first = stream(frame)
    np.testing.assert_array_equal(stream(frame + np.float32(9 / 255)), first)
    assert np.abs(stream(frame + np.float32(11 / 255)) - first).max() > 1e-3


def test_a_keep_alone_means_auto(model, frame):
    alone, named = (model.stream(convoy.Rule(base, keep=0.9, back_off=False)) for base in (None, "auto"))
    frames = [frame, frame + np.float32(0.2 / 255)]
    results = [alone(x) for x in frames]
    np.testing.assert_array_equal(results, [named(x) for x in frames])
    np.testing.assert_array_equal(results[1], results[0])


def test_a_refresh_period_gives_dense_frames(model, frame):
    stream = model.stream(convoy.Rule(level=10, refresh_period=3, back_off=False))
    for _ in range(9):
        stream(frame)
    assert stream.statistics().dense_frames in (3, 4)


def test_a_stream_warns_when_its_audits_miss(model, frame):
    stream = model.stream(convoy.Rule(level=20, keep="150dB", back_off=False))
    stream(frame)
    assert stream.statistics().verdict == "unproven"
    with pytest.warns(RuntimeWarning, match="missed the accuracy"):
        for _ in range(16):
            stream(frame + np.float32(1 / 255))
    assert stream.statistics().verdict == "missed"


def test_the_sweep_takes_in_what_a_level_hides(model, frame):
    stream = model.stream(convoy.Rule(level=10, sweep_period=8, back_off=False))
    stream(frame)
    brighter = frame + np.float32(9 / 255)
    assert_near([stream(brighter) for _ in range(8)][-1], model.stream("off")(brighter))


def test_a_stream_says_why_it_backed_off(model, frame):
    stream = model.stream("lossless")
    for number in range(12):
        stream(frame + np.float32(number))
    statistics = stream.statistics()
    assert statistics.backed_off_frames > 0
    assert statistics.back_off_reason in ("too_much_changes", "cannot_pay")


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_takes_any_layout_and_type(model, frame):
    frame = frame.astype(np.float16).astype(np.float32)
    stream, expected = model.stream(SPARSE), model.stream("off")(frame)
    frozen = frame.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + frame.tobytes(), np.float32, offset=1).reshape(frame.shape)
    for given in (
        frame.astype(np.float16),
        frame.astype(np.float64),
        frame.astype(">f4"),
        np.asfortranarray(frame),
        np.moveaxis(np.moveaxis(frame, 1, 3).copy(), 3, 1),
        frame[:, ::-1].copy()[:, ::-1],
        frame.repeat(2, 3)[..., ::2],
        frozen,
        unaligned,
        OnlyDlpack(frame),
    ):
        stream(np.broadcast_to(np.float32(0), frame.shape))
        assert_near(stream(given), expected)


def test_a_view_is_the_streams_memory_and_outlives_it(frame):
    stream = convoy.Model(DETECTOR / "model.cfg", backend="cpu").stream()
    kept, view = stream(frame), stream(frame, copy=False)
    assert np.shares_memory(view, stream(frame, copy=False))
    assert not view.flags.writeable
    last = stream(frame + 1)
    del stream
    np.testing.assert_array_equal(view, last)
    assert_near(kept, np.load(DETECTOR / "output0.npy"))


def test_a_view_reaches_a_library_that_knows_only_the_first_dlpack(frame):
    """That version cannot mark memory as read-only."""

    class OldLibrary(OnlyDlpack):
        def __array_namespace__(self):
            return SimpleNamespace(from_dlpack=lambda array: array.__dlpack__())

    capsule = convoy.Model(DETECTOR / "model.cfg", backend="cpu").stream()(OldLibrary(frame), copy=False)
    assert "dltensor" in repr(capsule)


def test_detects_what_darknet_does(model, frame):
    expected = json.loads((DETECTOR / "detections.json").read_text())
    found = model.stream().detect(frame, threshold=expected["threshold"])
    assert [d.class_index for d in found] == [d["class"] for d in expected["detections"]]
    boxes = np.clip([d["box"] for d in expected["detections"]], 0, [24, 16, 24, 16])
    np.testing.assert_allclose([d.box for d in found], boxes, atol=0.01)


def test_pictures(backend):
    picture = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
    options = {"channel_order": "bgr", "scale": 0.01, "mean": (0.1, 0.2, 0.3), "deviation": np.float32(2)}
    stream = convoy.Model(DETECTOR / "model.cfg", backend=backend, **options).stream()
    tensor = np.moveaxis((picture[..., ::-1] * 0.01 - (0.1, 0.2, 0.3)) / 2, 2, 0)[None]
    assert_near(stream(picture), stream(tensor))
    assert_near(stream(picture[::-1].copy()[::-1]), stream(tensor))
    assert_near(stream(picture[..., 0]), stream(picture[..., [0, 0, 0]]))
    small, large = (stream.detect(np.full((16 * n, 24 * n, 3), 200, np.uint8), threshold=0.01, nms=0) for n in (1, 3))
    assert small
    assert_near(sorted(sum(d.box) for d in large), sorted(3 * sum(d.box) for d in small))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int32, np.int64])
def test_integers_never_reach_a_model_unscaled(dtype, backend, model):
    samples = np.random.default_rng(0).integers(0, 128, (1, 3, 16, 24)).astype(dtype)
    stream = model.stream()
    for given in (samples, OnlyDlpack(samples), samples[0], np.moveaxis(samples, 1, 3)):
        for call in (stream, stream.detect, lambda x: model.streams(2)([None, x])):
            with pytest.raises(convoy.InvalidArgumentError, match=r"height, width, 3|floats"):
                call(given)
    takes_samples = convoy.Model(DETECTOR / "model.cfg", backend=backend, scale=1).stream()
    assert_near(takes_samples(samples), stream(samples.astype(np.float32)))


def test_a_pytorch_tensor_is_exported_while_its_gpu_is_current(frame, monkeypatch):
    current = ["cuda:0"]

    @contextmanager
    def as_current(device):
        current.append(device)
        yield
        current.pop()

    class Tensor(OnlyDlpack):
        """It claims to be on the second GPU, and refuses as PyTorch does."""

        device = "cuda:1"

        def __dlpack__(self, stream):
            if current[-1] != self.device:
                raise BufferError("Can't export tensors on a different CUDA device index")
            return self.array.__dlpack__()

        def __dlpack_device__(self):
            return 2, 1

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device=as_current)))
    output = convoy.Model(DETECTOR / "model.cfg", backend="cpu").stream()(Tensor(frame))
    assert_near(np.from_dlpack(output), np.load(DETECTOR / "output0.npy"))
    assert current == ["cuda:0"]


@pytest.mark.skipif(not os.environ.get("CONVOY_OLD_DRIVER"), reason="ctest sets CONVOY_OLD_DRIVER in a CUDA build")
def test_a_model_tells_why_it_got_no_gpu():
    code = "import sys, convoy; m = convoy.Model(sys.argv[1], backend='auto'); print(m.backend, m.fallback_reason)"
    for variables, start in [
        ({"LD_LIBRARY_PATH": os.environ["CONVOY_OLD_DRIVER"]}, b"cpu cuda: the NVIDIA driver is for CUDA 11"),
        ({"CUDA_VISIBLE_DEVICES": ""}, b"cpu None"),
    ]:
        command = [sys.executable, "-c", code, DETECTOR / "model.cfg"]
        assert subprocess.check_output(command, env=os.environ | variables).startswith(start)


def test_a_group_runs_each_stream_as_if_alone(model, frame):
    group, alone = model.streams(3, SPARSE), model.stream("off")
    for step, x in enumerate(clip(frame)):
        frames = [x, None if step % 2 else -x, None]
        with pytest.raises(ValueError, match="the model was made for"):
            group([None, x + 1, x[0]])
        for given, output in zip(frames, group(frames)):
            assert output is None if given is None else np.allclose(output, alone(given), atol=1e-4)
    assert [group.statistics(index).frames for index in range(3)] == [4, 2, 0]
    nothing, found, _ = group.detect([None, frame, None])
    assert nothing is None
    assert_near([d.box for d in found], [d.box for d in alone.detect(frame)])


def test_threads_share_a_model_and_a_stream(model, frame):
    shared, frames = model.stream(SPARSE), list(clip(frame, 8)) * 4
    expected = [model.stream("off")(x) for x in frames]
    with ThreadPoolExecutor(4) as pool:
        assert_near(list(pool.map(shared, frames)), expected)
        assert_near(list(pool.map(lambda x: model.stream()(x), frames)), expected)


def test_a_frame_releases_the_gil():
    stream = convoy.Model(DETECTOR / "model.cfg", backend="cpu", size="1024x512").stream("off")
    frame, start, ran = np.zeros((1, 3, 512, 1024), np.float32), threading.Event(), []
    other = threading.Thread(target=lambda: start.wait() and ran.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread runs only when this one lets go.
    try:
        other.start()
        start.set()
        assert any(stream(frame, copy=False) is not None and ran for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_errors_name_the_cause(model, frame, tmp_path):
    cfg, stream = DETECTOR / "model.cfg", model.stream()
    for kind, words, call in [
        (convoy.BadFileError, "missing.onnx", lambda: convoy.Model(tmp_path / "missing.onnx")),
        (convoy.BadFileError, r"\\xff", lambda: convoy.Model(os.fsdecode(b"\xff.cfg"))),
        (ValueError, "null byte", lambda: convoy.Model(f"{cfg}\0.cfg")),
        (convoy.Error, "abacus", lambda: convoy.Model(cfg, backend="abacus")),
        (ValueError, "width, height", lambda: convoy.Model(cfg, size="64")),
        (ValueError, "width, height", lambda: convoy.Model(cfg, size=(0, 64))),
        (ValueError, "f8", lambda: convoy.Model(cfg, precision="f8")),
        (ValueError, "scale must be finite and above 0", lambda: convoy.Model(cfg, scale=0)),
        (ValueError, "mean must be finite", lambda: convoy.Model(cfg, mean=(0, np.nan, 0))),
        (ValueError, "deviation must be finite and above 0", lambda: convoy.Model(cfg, deviation=0)),
        (ValueError, "yolov5, yolov8", lambda: convoy.Model(cfg, decoder="ssd")),
        (ValueError, "'fast'", lambda: model.stream("fast")),
        (ValueError, "keep contradicts", lambda: model.stream(convoy.Rule("lossless", keep=0.9))),
        (ValueError, "contradict 'off'", lambda: model.stream(convoy.Rule("off", level=3))),
        (TypeError, "positional", lambda: convoy.Model(cfg, "cpu")),
        (TypeError, "positional", lambda: convoy.Rule("auto", 0.9)),
        (TypeError, "positional", lambda: model.streams(1).detect([frame], 0.5)),
        (TypeError, "not iterable", lambda: tuple(stream.statistics())),
        (ValueError, "fill is from 0 to 255", lambda: convoy.Model(cfg, fill=256)),
        (ValueError, "letterbox-top-left", lambda: convoy.Model(cfg, fit="cover")),
        (convoy.BadFileError, "street.profile", lambda: model.stream("street.profile")),
        (ValueError, "level", lambda: model.stream(convoy.Rule(level=-1))),
        (convoy.BadFileError, "profile.json", lambda: model.stream(tmp_path / "profile.json")),
        (ValueError, r"\[1, 3, 16, 23\].*\[1, 3, 16, 24\]", lambda: stream(frame[..., 1:])),
        (ValueError, "not 2", lambda: stream(frame, frame)),
        (ValueError, "complex64", lambda: stream(frame.astype(np.complex64))),
        (ValueError, r"\[4, 4, 4\]", lambda: stream(np.zeros((4, 4, 4), np.uint8))),
        (TypeError, "not list", lambda: stream(frame.tolist())),
        (ValueError, "2 streams and 1 frames", lambda: model.streams(2)([frame])),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert_near(stream(frame), np.load(DETECTOR / "output0.npy"))


def test_the_stub_matches_the_extension():
    stub = ast.parse(Path(convoy.__file__).with_name("_native.pyi").read_text())

    def declared(scope):
        names = {getattr(node, "name", None) or ast.unparse(node).split()[0].rstrip(":") for node in scope.body}
        return {name for name in names - {"import", "from"} if name[0].isalpha()}

    def public(value):
        return {name for name in getattr(value, "__members__", dir(value)) if name[0] != "_"}

    assert declared(stub) == public(convoy._native)
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert declared(node) == public(getattr(convoy._native, node.name)), node.name


def test_importing_is_silent_and_needs_no_torch():
    code = "import sys, convoy; assert 'torch' not in sys.modules; kept = convoy.Model(sys.argv[1]).stream()"
    done = subprocess.run([sys.executable, "-c", code, DETECTOR / "model.cfg"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
