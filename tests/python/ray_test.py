"""The Ray example, on a cluster of its own, in a network namespace that has only loopback."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import convoy
import cv2
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "tests/data/darknet/yolo-new-coords/model.cfg"
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def loopback_environment(folder):
    # Without this file Ray asks the clouds' metadata servers where it runs, even when its statistics are off.
    Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return os.environ | {
        "HOME": folder,
        "RAY_TMPDIR": folder,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this makes 127.0.0.1 the node's address.
        "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(100 << 20),
        "CONVOY_BACKEND": "cpu",
    }


def test_each_camera_gets_the_boxes_that_it_would_alone(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], check=False).returncode:
        pytest.skip("cannot make a network namespace, which keeps Ray from reaching other hosts")
    model, random, expected = convoy.Model(MODEL, backend="cpu"), np.random.default_rng(0), {}
    cameras = [str(tmp_path / f"camera{index}-%d.png") for index in range(3)]
    for index, camera in enumerate(cameras):
        stream, picture = model.stream("off"), random.integers(0, 256, (32, 48, 3), np.uint8)
        for frame in range(2 + index):
            picture[4:12, 8 * frame : 8 * frame + 8] = (255, 0, 0)
            cv2.imwrite(camera % frame, picture[..., ::-1])
            expected[camera, frame] = stream.detect(picture)
    assert all(expected.values())

    command = [*ISOLATED, sys.executable, ROOT / "python/examples/cameras_on_ray.py", MODEL, *cameras]
    with tempfile.TemporaryDirectory() as folder:  # Its sockets need a short path.
        done = subprocess.run(
            [*command, "--address", "local", "--delta", "lossless"],
            env=loopback_environment(folder),
            stdout=subprocess.PIPE,
            check=True,
            timeout=300,
        )
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert sorted((record["camera"], record["frame"]) for record in records) == sorted(expected)
    for record in records:
        found = [(each["class_index"], each["score"], *each["box"]) for each in record["objects"]]
        alone = [(each.class_index, each.score, *each.box) for each in expected[record["camera"], record["frame"]]]
        np.testing.assert_allclose(found, alone, atol=1e-3)
