import itertools

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
from onnxscript import ir

from partwise.store.onnx.operators import with_common_operators

VALUES = {
    "bool": np.array([False, True]),
    "int64": np.array([-7, -3, -1, 2, 3, 6]),
    "float": np.array([-np.inf, -2.6, -0.4, 0, 0.4, 2.6, np.inf], np.float32),
}


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        *((f"{name}(a, b)", "bool") for name in ("And", "Or", "Equal")),
        *itertools.product(("Max(a, b)", "Min(a, b)", "Sign(a)"), ("int64", "float")),
        ("Mod<fmod=0>(a, b)", "int64"),
        ("Round(a)", "float"),
    ],
)
def test_a_replacement_gives_what_the_operator_does(call, kind):
    original = parsed(f"({kind}[N] a, {kind}[N] b) => ({kind}[N] result) {{ result = {call} }}")
    assert len(replaced(original).graph.node) > 1
    a, b = (column.flatten() for column in np.meshgrid(VALUES[kind], VALUES[kind]))
    found, expected = (result(model, a=a, b=b) for model in (replaced(original), original))
    np.testing.assert_array_equal(found, expected, strict=True)


def test_the_log_of_a_sigmoid_stays_finite():
    model = parsed("(float[N] a) => (float[N] result) { share = Sigmoid(a) result = Log(share) }")
    a = np.array([-200, -20, -1, 0, 3, 200], np.float32)
    np.testing.assert_allclose(result(replaced(model), a=a), -np.logaddexp(0, -a), atol=1e-6)


def test_openvino_scales_the_columns_of_a_reduction_and_not_its_rows():
    model = parsed("""
        (float[N, 3, 8] a) => (float[N, 3] result) <int64[1] last = {2}, float[3] by = {1, 2, 3}>
        { best = ReduceMax<keepdims=0>(a, last) result = Mul(best, by) }
    """)
    core, a = openvino.Core(), np.random.default_rng(0).random((4, 3, 8), np.float32)
    graph = core.read_model(replaced(model).SerializeToString())
    found = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(a)["result"]
    np.testing.assert_allclose(found, a.max(2) * [1, 2, 3], atol=1e-6)


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> graph {graph}')


def replaced(model):
    return ir.to_proto(with_common_operators(ir.from_proto(model)))


def result(model, **inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
