"""Default models beside their black-box baselines, on the test splits."""

from results.lab import SETS, with_interval


def single_label(lab):
    for name in SETS:
        info = lab.model(name).info
        view = info.view
        size = "{} × {}".format(*view.image_size) + " in tiles" * bool(view.tile)
        yield {
            "Data": name,
            "Classes": len(info.classes),
            "Train / test": f"{info.training_images:,} / {info.scored_images:,}",
            "View": f"block {view.depth}, {size}" + ", shared parts" * bool(view.shared_parts),
            "Accuracy": with_interval(info.accuracy, info.accuracy_interval),
            "Baseline": f"{info.baseline_accuracy:.1%}",
        }


def several_labels(lab):
    info = lab.model("coffee", multi_label=True).info
    for title, prefix in (("partwise", ""), ("Baseline", "baseline_")):
        yield {
            "On coffee": title,
            "Mean average precision": f"{getattr(info, prefix + 'mean_average_precision'):.3f}",
            "Macro F1": f"{getattr(info, prefix + 'macro_f1'):.3f}",
            "Every label right": f"{getattr(info, prefix + 'accuracy'):.1%}",
        }
