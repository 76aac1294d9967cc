"""Explain an image without partwise: python explain_with_onnx.py MODEL.onnx IMAGE"""

import json
import os
import sys
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It must be set before the import.

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

# Appended to the file, these bytes declare a second input: the class to compare the label with.
AGAINST_AS_INPUT = bytes.fromhex("3a175a150a07616761696e7374120a0a08080712040a020801")
RUNNER_UP = -1

onnxruntime.set_default_logger_severity(3)  # or it warns that this input has a default
session = onnxruntime.InferenceSession(Path(sys.argv[1]).read_bytes() + AGAINST_AS_INPUT)
metadata = session.get_modelmeta().custom_metadata_map
classes, components = json.loads(metadata["classes"]), json.loads(metadata["components"])
normal = json.loads(metadata.get("normal", "null"))

image = ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB")
against = np.array([RUNNER_UP if normal is None else normal])
outputs = session.run(None, {"image": np.asarray(image)[None], "against": against})
answer = {one.name: batch[0] for one, batch in zip(session.get_outputs(), outputs, strict=True)}

label, runner_up = np.argsort(-answer["scores"])[:2]
rival = runner_up if normal in (None, label) else normal
decision = ("pass", "fail", "review")[answer["decision"]] if "decision" in answer else None
verdict = decision or f"{answer['confidence']:.0%} sure"
print(f"{classes[label]} rather than {classes[rival]}, {verdict}")
if answer["rejected"]:
    print("Rejected: have a person look at it.")
for index in np.argsort(-np.abs(answer["contributions"]))[:3]:
    has_box = "boxes" in answer and answer["boxes"][index].any()
    where = f" at {answer['boxes'][index].tolist()}" if has_box else ""
    print(f"{answer['contributions'][index]:+.3f} {components[index]}{where}")
if decision == "fail" and "heat" in answer:
    heat = answer["heat"]
    cell = np.unravel_index(heat.argmax(), heat.shape)
    x, y = (np.add(cell, 0.5) / heat.shape)[::-1] * image.size
    print(f"The strongest defect is {classes[answer['heat_labels'][cell]]}, near {x:.0f}, {y:.0f}.")
