"""Explain an image without partwise: python explain_with_onnx.py MODEL.onnx IMAGE"""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = session.get_modelmeta().custom_metadata_map
classes, components = json.loads(metadata["classes"]), json.loads(metadata["components"])

image = ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB")
outputs = session.run(None, {"image": np.asarray(image)[None]})
answer = {one.name: batch[0] for one, batch in zip(session.get_outputs(), outputs, strict=True)}

label, runner_up = np.argsort(-answer["scores"])[:2]
print(f"{classes[label]} rather than {classes[runner_up]}, {answer['confidence']:.0%} sure")
if answer["rejected"]:
    print("Rejected: have a person look at it.")
for index in np.argsort(-np.abs(answer["contributions"]))[:3]:
    has_box = "boxes" in answer and answer["boxes"][index].any()
    where = f" at {answer['boxes'][index].tolist()}" if has_box else ""
    print(f"{answer['contributions'][index]:+.3f} {components[index]}{where}")
