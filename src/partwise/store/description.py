"""What `info` says of a model: its config and its scorecard together."""

from pathlib import Path

from partwise.core.naming import shared_parts_of
from partwise.core.results import Info
from partwise.core.views import View
from partwise.store.config import Config
from partwise.store.scorecard import Scorecard


def describe(config: Config, scorecard: Scorecard, folder: Path | None) -> Info:
    from partwise.core.method import has_epochs  # These import torch.
    from partwise.methods import method_named

    method = method_named(config.method)
    metrics, provenance, preprocessing = scorecard.metrics, config.provenance, config.preprocessing
    backbone = config.backbone.name if config.backbone else None
    targets, apart = config.decision.targets, ("name", "image_size", "backbone")
    has_classes_to_learn = len(config.decision.train_classes) > 1
    has_trained = has_classes_to_learn and has_epochs(method.parse_recipe(config.settings))
    view = View(
        backbone,
        provenance.view.depth,
        config.task.image_size,
        shared_parts=len(shared_parts_of(config.parts)),
        smoothing=config.settings.get("smoothing", 1),
        tile=preprocessing.tiles.size if preprocessing.tiles else None,
    )
    return Info(
        model=None if folder is None else str(folder),
        model_id=config.model_id,
        format_version=config.format_version,
        partwise_version=provenance.partwise_version,
        method=config.method,
        classes=config.classes,
        components=len(config.parts),
        backbone=backbone,
        image_size=(preprocessing.height, preprocessing.width),
        channels=preprocessing.channels,
        grey=config.expects_grey,
        value_range=preprocessing.value_range,
        recipe=config.settings["name"],
        settings={key: value for key, value in config.settings.items() if key not in apart},
        epochs=config.settings["epochs"] if has_trained else 0,
        seed=provenance.seed,
        data=config.data.source,
        training_images=provenance.training_images,
        created=provenance.created,
        scored_on=scorecard.scored_on,
        scored_images=metrics.images if metrics else 0,
        accuracy=metrics.accuracy if metrics else None,
        accuracy_interval=metrics.accuracy_interval if metrics else None,
        balanced_accuracy=metrics.balanced_accuracy if metrics else None,
        baseline=scorecard.baseline,
        baseline_accuracy=scorecard.baseline_accuracy,
        caveats=config.notices,
        view=view,
        shared_parts=tuple(shared.name for shared in shared_parts_of(config.parts)),
        candidates=provenance.view.candidates,
        view_reason=provenance.view.reason,
        max_error=targets.max_error,
        positive=targets.positive,
        min_recall=targets.min_recall,
        normal=targets.normal,
        false_alarms=targets.false_alarms,
        miss_cost=targets.miss_cost,
        defect_share=targets.defect_share,
        mm_per_pixel=config.mm_per_pixel,
        roi=preprocessing.roi.bounds if preprocessing.roi else None,
        detection=metrics.detection if metrics else None,
        operating_points=metrics.operating_points if metrics else (),
        multi_label=config.decision.multi_label,
        mean_average_precision=metrics.mean_average_precision if metrics else None,
        macro_f1=metrics.macro_f1 if metrics else None,
        baseline_mean_average_precision=scorecard.baseline_mean_average_precision,
        baseline_macro_f1=scorecard.baseline_macro_f1,
        part=method.part,
        rejected_share=metrics.rejected_share if metrics else None,
        accuracy_when_accepted=metrics.accuracy_when_accepted if metrics else None,
    )
