"""A larger backbone and fine-tuning, on the set that the default finds hardest."""

import time

import torch

from partwise.backbones.loading import fetch_backbone
from partwise.backbones.sizes import DEFAULT_BACKBONE
from results.lab import with_interval

LARGER = "facebook/dinov2-base"
TIMED_IMAGES = 4


def comparison(lab):
    default = lab.model("tiles")
    size, data = default.info.view.image_size, lab.data / "tiles"
    finetuned = lab.model("tiles-finetuned", data=data, finetune=True, image_size=size)
    larger = lab.model("tiles-larger", data=data, backbone=LARGER, image_size=size)
    variants = {"None": default, "`--finetune`": finetuned, f"`--backbone {LARGER}`": larger}
    usual = cpu_seconds(DEFAULT_BACKBONE, size)
    for title, model in variants.items():
        info, name = model.info, model.info.view.backbone
        cost = 1 if name == DEFAULT_BACKBONE else cpu_seconds(name, size) / usual
        yield {
            "Option": title,
            "Accuracy": with_interval(info.accuracy, info.accuracy_interval),
            "Baseline": f"{info.baseline_accuracy:.1%}",
            "Calibration error": f"{model.metrics.calibration_error:.1%}",
            "Backbone's time": f"{cost:.1f}×",
        }


@torch.no_grad()
def cpu_seconds(name, size):
    backbone = fetch_backbone(name)
    first, *images = torch.rand(1 + TIMED_IMAGES, 1, backbone.channels, *backbone.fit_size(size))
    backbone(first)
    started = time.process_time()
    for image in images:
        backbone(image)
    return time.process_time() - started
