"""The tuned engine beside other engines: python benchmarks/engines.py ROW MODEL DATA

Run it on an otherwise idle machine. MODEL is a folder that was trained on DATA.

speed    Throughput of `predict` on test files, beside the bare backbone on pixels that are ready.
errors   The low precision's errors on training images, which set the margins of a close call.
"""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from timing import show, take_turns
from torch.utils.flop_counter import FlopCounterMode

import partwise
from partwise.backbones.tuned import runtime
from partwise.backbones.tuned.network import fastest_precision
from partwise.backbones.tuned.runtime import openvino, operations
from partwise.core.outputs import Outputs
from partwise.data.decoding import decode
from partwise.data.files import find_images
from partwise.inference.onnx_engine import onnxruntime
from partwise.model import bundle_of

PEAK_LAYERS = 16


def spread(folder, count):
    paths = list(find_images([folder]))
    return paths if not count else paths[:: max(1, len(paths) // count)][:count]


def in_precision(precision):
    return patch.dict(os.environ, PARTWISE_PRECISION=precision)


class Bare(torch.nn.Module):
    """The blocks that the model reads."""

    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels):
        return self.backbone.features_and_embedding(pixels)


def in_openvino(model, precision, inputs):
    """A pass over the inputs, with the settings that OpenVINO itself picks for throughput."""
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": precision}
    settings["INFERENCE_NUM_THREADS"] = runtime.threads()
    queue = openvino.AsyncInferQueue(runtime.core().compile_model(model, "CPU", settings))

    def run():
        for one in inputs:
            queue.start_async([one])
        queue.wait_all()

    return run


def in_onnxruntime(path, inputs):
    """One image on each core, which is its fastest way."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def run():
        with ThreadPoolExecutor(runtime.threads()) as pool:
            list(pool.map(lambda one: session.run(None, {"pixels": one}), inputs))

    return run


def peak(precision):
    """Operations a second at best, in a lone matrix product that fits the processor's cache."""
    rows, inputs, outputs = 768, 384, 768
    weights = np.random.default_rng(0).normal(size=(inputs, outputs)).astype(np.float32)
    given = product = operations.parameter([rows, inputs], np.float32)
    for layer in range(PEAK_LAYERS):  # A chain, so that nothing is copied between them.
        matrix = (weights if layer % 2 else weights.T) / 20
        product = operations.matmul(product, np.ascontiguousarray(matrix), False, True)
    batch = [np.ones((rows, inputs), np.float32)] * 4 * runtime.threads()
    run = in_openvino(openvino.Model([product], [given]), precision, batch)
    return len(batch) * PEAK_LAYERS * 2 * rows * inputs * outputs / take_turns(20, run).min()


@torch.no_grad()
def speed(model, data, count, rounds):
    paths, bundle = spread(data / "test", count or 48), bundle_of(model)
    pixels = np.stack([bundle.config.preprocessing(decode(path)) for path in paths])
    bare, images = Bare(bundle.backbone).eval(), torch.from_numpy(pixels)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/backbone.onnx"
        torch.onnx.export(bare, (images[:1],), path, external_data=False, verbose=False)
        sides = {
            "torch, float32": lambda: [bare(batch) for batch in images.split(8)],
            "ONNX Runtime, float32": in_onnxruntime(path, pixels[:, None]),
            "OpenVINO, float32": in_openvino(path, "f32", pixels[:, None]),
        }
        if runtime.has_bfloat16():
            sides["OpenVINO, bfloat16"] = in_openvino(path, "bf16", pixels[:, None])
    sides["predict, float32"] = in_precision("float32")(lambda: model.predict(paths))
    sides["predict"] = in_precision("auto")(lambda: model.predict(paths))
    for name in ("predict, float32", "predict"):
        sides[name]()  # The first call compiles.
    seconds = dict(zip(sides, take_turns(rounds, *sides.values()), strict=True))
    for name, taken in seconds.items():
        each = 1000 * np.median(taken) / len(paths)
        show(f"{name} ({each:.0f} ms an image) against torch", seconds["torch, float32"], taken)
    fastest = min((seconds[name] for name in list(sides)[:3]), key=np.median)
    show("predict, float32 against the fastest bare one", fastest, seconds["predict, float32"])

    bundle.backbone.unfuse_attention_()  # The counter doesn't see into the fused kind.
    with FlopCounterMode(display=False) as counter:
        bare(images[:1])
    for name, precision in (("predict, float32", "f32"), ("predict", "bf16")):
        if precision == "f32" or runtime.has_bfloat16():
            reached = counter.get_total_flops() * len(paths) / np.median(seconds[name])
            most = peak(precision)
            print(f"{name}: {reached / 1e9:.0f} GFLOP/s, {reached / most:.0%} of {most / 1e9:.0f}")


def errors(model, data, count, rounds):
    engine, found = model._engine, []
    for path in spread(data / "train", count or 100):
        image = engine.prepare(None, decode(path), None)
        found.append([engine.run(image, None, name) for name in (fastest_precision(), "float32")])
    rough, exact = map(Outputs.join, zip(*found, strict=True))
    scores = np.abs(rough.scores - exact.scores).max(1)
    angles = np.abs(np.subtract(*(np.arccos(x.familiarity.clip(max=1)) for x in (rough, exact))))
    angles = angles[exact.familiarity < 0.9999]  # The others are references themselves.
    for name, sizes in (("score", scores), ("angle of familiarity", angles)):
        if not len(sizes):
            continue
        median, high, most = np.quantile(sizes, [0.5, 0.9, 1])
        print(f"{data.name}, {name}: median {median:.4f}, 90% below {high:.4f}, at most {most:.4f}")
    close = engine.decision.is_close_call(rough).mean()
    print(f"With {engine.decision.rounding}, {close:.0%} are close calls")


def main():
    rows = {row.__name__: row for row in (speed, errors)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("row", choices=rows)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    partwise.core.console.log.setLevel("ERROR")
    rows[options.row](partwise.load(options.model), options.data, options.images, options.rounds)


if __name__ == "__main__":
    main()
