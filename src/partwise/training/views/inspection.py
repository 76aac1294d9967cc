"""The view of a model with a normal class. It is fixed, as defects are too few for a search."""

import math

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.loading import fetch_backbone
from partwise.backbones.sizes import larger_size
from partwise.core.errors import bad_setting
from partwise.core.method import Editable
from partwise.core.wording import argument
from partwise.methods import method_named
from partwise.training.plan import Plan, Planner
from partwise.training.views.search import Pretrainable

# Deep enough to know what belongs where. The last block's cells no longer point at a defect.
DEPTH_SHARE = 0.75


def plan_inspection(planner: Planner, opened: Backbone | None) -> tuple[Plan, Encoder]:
    """Plan at a large size where the images allow it, since downscaling hides small defects."""
    options, profile = planner.options, planner.profile
    method, settings = method_named(planner.method_name), dict(options.settings)
    if options.backbone == "none" or not isinstance(method, Pretrainable):
        raise bad_setting(
            "Unusual regions are found in a pretrained backbone's features. Leave out "
            f"{argument('backbone', 'none')}."
        )
    if profile.classes == 1:
        if not isinstance(method, Editable):
            raise bad_setting(
                f"{method.title} needs some defects to learn from. For good parts alone, use the "
                f"default {argument('method')}."
            )
        if options.finetune:
            raise bad_setting(f"{argument('finetune', True)} needs some defects to learn from.")
        if options.recipe == getattr(method, "parts_recipe", "") or "shared_parts" in settings:
            raise bad_setting("Shared parts need at least two classes. Train with free patches.")
    size = options.image_size or larger_size((profile.height, profile.width))
    name = options.backbone or method.default_backbone
    planner = planner.with_options(backbone=name, image_size=size, settings=settings)
    planner.recipe()  # A bad setting is refused before any download.
    backbone = opened or fetch_backbone(name)
    if backbone.patch_size is not None:  # Others are read only at their end.
        settings.setdefault("depth", math.ceil(DEPTH_SHARE * backbone.depth))
    return planner.with_options(settings=settings).plan(backbone)
