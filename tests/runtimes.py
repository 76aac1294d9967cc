"""Holds an exported file to the same meaning in every runtime."""

import cv2
import numpy as np
import onnx
import onnxruntime
import openvino
from PIL import Image

# From onnx-tensorrt's docs/operators.md (10.15) and onnxruntime-web's op-resolve-rules.ts (1.31).
IN_TENSORRT_AND_WEBGPU = {
    *("Abs", "Add", "ArgMax", "AveragePool", "BatchNormalization", "Cast", "Ceil", "Clip"),
    *("Concat", "Conv", "DequantizeLinear", "Div", "Equal", "Erf", "Exp", "Expand", "Floor"),
    *("Gather", "GatherElements", "GatherND", "Gelu", "Gemm", "Greater", "GreaterOrEqual"),
    *("LayerNormalization", "LeakyRelu", "Less", "LessOrEqual", "Log", "MatMul", "MaxPool", "Mul"),
    *("Neg", "Not", "Pad", "Pow", "Range", "Reciprocal", "ReduceL2", "ReduceMax", "ReduceMean"),
    *("ReduceMin", "ReduceProd", "ReduceSum", "Relu", "Sigmoid", "Slice", "Softmax", "Split"),
    *("Sqrt", "Sub", "Tanh", "Tile", "Transpose", "Where"),
}
NO_ARITHMETIC = {"Constant", "Flatten", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze"}
# TensorRT has both. Only the newer of the two WebGPU providers has TopK, and int8 is for CPUs.
UNAVOIDABLE = {"TopK", "QuantizeLinear"}
LARGER = ((301, 160), (190, 233))  # than any model of the tests


def assert_portable(path, images, tolerance=1e-3):
    """`images` are stretched to the file's size or, if it takes any, to two large ones."""
    assert_common_operators(onnx.load(path).graph)
    session = onnxruntime.InferenceSession(path)
    names, (given,) = [output.name for output in session.get_outputs()], session.get_inputs()
    dtype = np.float32 if given.type == "tensor(float)" else np.uint8
    if given.shape[0] == 1:
        batches = [stretched([image], given.shape[2:0:-1], dtype) for image in images]
    else:
        batches = [stretched(images[start:], size, dtype) for start, size in enumerate(LARGER)]
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(path, "CPU", options)
    network = cv2.dnn.readNetFromONNX(str(path))
    for batch in batches:
        network.setInput(batch)
        others = {"OpenVINO": compiled(batch).to_tuple(), "OpenCV": network.forward(names)}
        expected = session.run(names, {"image": batch})
        for runtime, outputs in others.items():
            for name, found, wanted in zip(names, outputs, expected, strict=True):
                assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), (runtime, name)
                most = 1 if name == "pixels" else tolerance  # A half may round either way.
                errors = np.abs(found.astype(float) - wanted)
                # Where two normal cells tie as a cell's eighth nearest, either is right.
                excused = 0.05 if name == "heat" else 0
                assert (errors > most).mean() <= excused, (runtime, name, errors.max())


def assert_common_operators(graph):
    allowed = IN_TENSORRT_AND_WEBGPU | NO_ARITHMETIC | UNAVOIDABLE
    assert {node.op_type for node in graph.node} - allowed == set()
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "MaxPool":
            assert len(node.output) == 1  # Neither gives the indices.
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            zero_point = onnx.numpy_helper.to_array(constants[node.input[2]])
            assert zero_point.dtype == np.int8
            assert not zero_point.any()
    types = {value.type.tensor_type.elem_type for value in graph.value_info}
    assert onnx.TensorProto.DOUBLE not in types


def stretched(images, size, dtype=np.uint8):
    """N × H × W × 3. The pixels are only repeated, so that their edges show a resize's faults."""
    larger = (Image.fromarray(image).resize(size, Image.Resampling.NEAREST) for image in images)
    return np.stack([np.atleast_3d(image) * np.ones(3) for image in larger]).astype(dtype)
