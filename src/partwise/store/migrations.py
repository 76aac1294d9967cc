"""Files of earlier formats, converted to today's as they are loaded. No other code knows of them.

Format 2 added the reject rule and what edits need. Format 3 added the report's data, kinds for
warnings, the view, the threshold for defects and several labels. Format 4 joined these in one
decision and one specification of the data. A field that a later format only added needs no
conversion, since its default stands for its absence.
"""

from itertools import repeat
from typing import Any

Document = dict[str, Any]

# The severities of the kinds that format 3 had. All others are warnings.
_SEVERITIES = dict.fromkeys(("near_chance", "below_baseline", "missed_class"), "serious")
_SEVERITIES |= dict.fromkeys(
    (
        *("few_images", "imbalance", "duplicate", "near_duplicate", "merged_spellings", "masks"),
        *("not_images", "rough_confidence", "private_corrections", "new_class"),
    ),
    "minor",
)


def migrated_postprocessor(old: Document) -> Document:
    """From the part of a config of formats 1 to 3 that an ONNX file of format 2 has too."""
    classes, alarm = old["classes"], old.get("alarm") or {}
    abstention = dict(old.get("rejection") or {})
    targets = abstention.pop("policy", {})

    def name(index: int | None) -> str | None:
        return None if index is None else str(classes[index])

    targets = targets | alarm | {"positive": name(targets.get("positive"))}
    targets |= {"normal": name(alarm.get("normal")), "alarm_class": name(alarm.get("positive"))}
    kind = "multi-label" if old.get("labelling") else "anomaly" if alarm else "single-label"
    decision = {"kind": kind, "classes": classes, "targets": targets, "abstention": abstention}
    return old | {"decision": decision | old["calibration"] | (old.get("labelling") or {})}


def data_spec_of(decision: Document) -> Document:
    """All that an older model knows of how its data were read."""
    table = {"multi_label": decision["kind"] == "multi-label"}
    return {"table": table, "normal": decision["targets"]["normal"]}


def migrated_config(old: Document) -> Document:
    config, provenance = migrated_postprocessor(old), old["provenance"]
    kinds = provenance.get("warning_kinds") or repeat("other")
    notices = [
        {"kind": kind, "message": message, "severity": _SEVERITIES.get(kind, "warning")}
        for kind, message in zip(kinds, provenance["warnings"], strict=False)
    ]
    data = {"source": provenance["data"], "corrections": provenance.get("corrections", ())}
    return config | {"notices": notices, "data": data_spec_of(config["decision"]) | data}


def migrated_scorecard(old: Document) -> Document:
    if (metrics := old["metrics"]) is None:
        return old
    if not metrics["confusion"]:  # Several labels have no top five.
        metrics = metrics | {"top5_accuracy": None}
    if metrics["rejected_share"] is None:  # Format 1 hands nothing to a person.
        per_class = {
            name: figures | {"rejected_share": 0, "missed_share": 1 - figures["sensitivity"]}
            if figures["images"]
            else figures
            for name, figures in metrics["per_class"].items()
        }
        accepted = {"rejected_share": 0, "accuracy_when_accepted": metrics["accuracy"]}
        metrics = metrics | accepted | {"per_class": per_class}
    return old | {"metrics": metrics}


def migrated_edits(old: list[Document]) -> list[Document]:
    def migrated(edit: Document) -> Document:
        sides = {
            side: edit.get(side) or {"accuracy": accuracy}
            for side in ("before", "after")
            if (accuracy := edit[f"accuracy_{side}"]) is not None
        }
        repair = edit["repair"] and {
            name.replace("sway", "flip_rate"): value for name, value in edit["repair"].items()
        }
        return edit | sides | {"repair": repair}

    return list(map(migrated, old))


def migrated_history(old: dict[str, Any]) -> dict[str, Any]:
    """Format 2 doesn't list its training images. If it has folds, they are the folds' together."""
    if "trained" in old or not any(name.startswith("folds.") for name in old):
        return old
    keys = [key for name in old if name.startswith("checks.") for key in old[name].tolist()]
    return old | {"trained": old["checks.0"].new_tensor(keys)}
