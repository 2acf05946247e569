"""Models that PyTorch exports, against ONNX Runtime."""

import pytest

from harness import check_against_reference, relative_error

exports = pytest.importorskip("exports", reason="PyTorch is not installed")


@pytest.mark.parametrize("name", exports.EXPORTS)
def test_model(name: str) -> None:
    model = exports.exported(name)
    size = (exports.SIZE, exports.SIZE)
    first, second = (check_against_reference(model, [exports.pictures(1, seed)], size) for seed in (1, 2))
    assert relative_error(first.dense[0], second.dense[0]) > 0.1, "the output hardly depends on the input"
    assert first.work_share < 1
