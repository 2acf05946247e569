"""ONNX's own node tests, for the ops that docs/onnx.md lists. Each runs on inputs, and again on constants."""

import re
import warnings
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase as Case

from harness import ROOT, Refused, run_convoy

DOCS = (ROOT / "docs/onnx.md").read_text(encoding="utf-8")
OP_TABLE = DOCS[DOCS.index("## Ops") :].split("\n#")[0]
LISTED = {op: row for row in OP_TABLE.splitlines() if row.startswith("|") for op in re.findall(r"`(\w+)`", row)}
AT_LOAD = {op for op, row in LISTED.items() if "At load" in row}

# Inputs that must be constants, by their names in the ops' schemas.
PARAMETERS = {"shape", "axes", "starts", "ends", "steps", "split", "pads", "constant_value", "indices", "repeats"}
PARAMETERS |= {"roi", "scales", "sizes", "ratio", "training_mode", "axis", "k"}

# The variants that docs/onnx.md says are refused.
REFUSALS = {
    "types": r"element type \d+|only tensors|Sequence|Optional",
    "three spatial axes": r"3 spatial axes",
    "training": r"training mode|BatchNormalization .*: output 1",
    "variants of Attention": r"Attention .*: (softcap|nonpad_kv_seqlen|output 3)",
    "diagonals": r"Einsum .*: a diagonal",
    "indices of MaxPool": r"MaxPool .*: output 1",
    "reductions of ScatterND, batches of GatherND": r"ScatterND .*: reduction|GatherND .*: batch_dims",
    "integer powers at run time": r"a power of integers",
}


def cases_by_op() -> dict[str, list[Case]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = collect_testcases()
    cases = defaultdict(list)
    for case in every:
        nodes = case.model.graph.node
        if len(nodes) == 1 and nodes[0].op_type in LISTED and nodes[0].domain == "" and "_expanded" not in case.name:
            cases[nodes[0].op_type].append(case)
    return cases


CASES = cases_by_op()
outcomes: Counter[str] = Counter()


def as_array(value: Any) -> np.ndarray:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def with_constants(case: Case, names: set[str]) -> tuple[onnx.ModelProto, list[np.ndarray]]:
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.opset_import[0].version = max(model.opset_import[0].version, 7)  # Not is unchanged since opset 1.
    inputs = []
    for port, value in zip(model.graph.input, case.data_sets[0][0], strict=True):
        if not port.type.HasField("tensor_type"):
            continue
        if port.name in names:
            model.graph.initializer.append(onnx.numpy_helper.from_array(as_array(value), port.name))
        else:
            inputs.append(as_array(value))
    return model, inputs


def parameters_of(case: Case) -> set[str]:
    node = case.model.graph.node[0]
    formal = onnx.defs.get_schema(node.op_type, case.model.opset_import[0].version).inputs
    return {name for name, role in zip(node.input, formal) if role.name in PARAMETERS or node.op_type in AT_LOAD}


def check(case: Case, constants: set[str]) -> None:
    run = run_convoy(*with_constants(case, constants))
    for outputs in (run.dense, run.sparse):
        for actual, wanted in zip(outputs, map(as_array, case.data_sets[0][1]), strict=True):
            assert actual.shape == wanted.shape, case.name
            # Convoy computes in float32, where these round each step to their own type.
            rtol = max(case.rtol, {"float16": 2**-9, "bfloat16": 2**-6}.get(wanted.dtype.name, 0))
            np.testing.assert_allclose(actual, wanted.astype(np.float32), rtol, case.atol, err_msg=case.name)


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("op", sorted(LISTED))
def test_op(op: str) -> None:
    passed = 0
    for case in CASES[op]:
        try:
            check(case, {port.name for port in case.model.graph.input})
            check(case, parameters_of(case))
            outcome = "pass"
        except Refused as refusal:
            outcome = next((name for name, words in REFUSALS.items() if re.search(words, str(refusal))), "")
            assert outcome, f"{case.name}: {refusal}"
        outcomes[outcome] += 1
        passed += outcome == "pass"
    assert passed > 0


def test_the_docs_give_the_count() -> None:
    total = sum(map(len, CASES.values()))
    print(f"{len(LISTED)} ops, {total} node tests: {dict(outcomes)}")
    if outcomes.total() < total or f"onnx {onnx.__version__}" not in DOCS:
        pytest.skip("the count is that of a whole run with another version of onnx")
    words = " ".join(DOCS.split())
    assert f"{total:,} node tests for these {len(LISTED)} ops" in words
    assert f"{outcomes['pass']:,} pass" in words
