"""Default models beside their black-box baselines, on the test splits."""

from statistics import mean

from results.lab import SEEDS, SETS, mean_percent, with_range


def single_label(lab):
    for name in SETS:
        infos = [lab.model(name, seed).info for seed in SEEDS]
        first, view = infos[0], infos[0].view
        yield {
            "Data": name,
            "Classes": len(first.classes),
            "Train / test": f"{first.training_images:,} / {first.scored_images:,}",
            "View": "block {}, {} × {}".format(view.depth, *view.image_size),
            "Components": "shared parts" if view.shared_parts else "free patches",
            "Accuracy": with_range(info.accuracy for info in infos),
            "Baseline": mean_percent(info.baseline_accuracy for info in infos),
        }


def several_labels(lab):
    infos = [lab.model("coffee", seed, multi_label=True).info for seed in SEEDS]
    measures = {
        "Mean average precision": ("mean_average_precision", ".3f"),
        "Macro F1": ("macro_f1", ".3f"),
        "Every label right": ("accuracy", ".1%"),
    }
    for title, prefix in (("partwise", ""), ("Baseline", "baseline_")):
        yield {"coffee": title} | {
            column: format(mean(getattr(info, prefix + field) for info in infos), style)
            for column, (field, style) in measures.items()
        }
