"""What to try after a poor or failed run: only what this model can use, and hasn't had."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from partwise.core.errors import InputError
from partwise.core.method import DataProfile, Recipe, RecipeOptions, has_epochs
from partwise.core.views import View
from partwise.core.wording import Nouns, argument
from partwise.decision.targets import Targets
from partwise.training.plan import Plan

CHECK_THE_DATA = "Check that the labels are right, and that the classes differ in the images."
MORE_PIXELS = 1.5  # times those that are read, for a larger size to show more


@dataclass(frozen=True)
class Remedies:
    """Each method gives whole sentences, or nothing. `tried` are the views of the search."""

    plan: Plan
    profile: DataProfile
    tried: Sequence[View] = ()

    def for_poor_accuracy(self, more_images: str = "more images") -> str:
        return self._train_again(more_images, *self._to_see_more(), *self._more_epochs())

    def for_trailing_the_baseline(self) -> str:
        """The baseline has the same images and sees them in the same way."""
        return self._train_again(*self._more_epochs(), *self._more_components())

    def for_missed_defects(self, targets: Targets) -> str:
        option = argument("false_alarms" if targets.miss_cost is None else "miss_cost")
        defects = "more" if self.plan.has_multiple_classes else "some"
        again = self.for_poor_accuracy(f"{defects} {Nouns.of(targets.alarm_class).positive}s")
        return f"A higher {option} catches more, but also flags more {targets.negative}s. {again}"

    def for_collapse(self) -> str:
        rate = getattr(self.plan.recipe, "learning_rate", None)
        slower = [f"a learning_rate below {rate:g} in {argument('settings')}"] if rate else []
        return self._train_again(*self._more_epochs(), *slower * has_epochs(self.plan.recipe))

    def _train_again(self, *ways: str) -> str:
        if not ways:
            return ""
        afresh = f", without {argument('from_model')}," * (self.plan.parent_id is not None)
        return f"Train again{afresh} with {', or '.join(ways)}."

    def _to_see_more(self) -> Iterator[str]:
        plan, recipe, area = self.plan, self.plan.recipe, math.prod(self.plan.task.image_size)
        if plan.task.is_tiled:  # The scale was searched for, and tiles can't be fine-tuned.
            return
        has_more_pixels = self.profile.height * self.profile.width >= MORE_PIXELS * area
        if has_more_pixels and all(math.prod(view.image_size) <= area for view in self.tried):
            yield "an {} above {}x{}".format(argument("image_size"), *plan.task.image_size)
        if not plan.task.pretrained:
            backbone = getattr(plan.method, "default_backbone", None)
            usual = self._recipe(recipe=None, backbone="none")
            is_untried = not any(view.backbone for view in self.tried)
            if backbone and is_untried and usual and usual.name == recipe.name:
                yield argument("backbone", backbone)
        elif plan.has_multiple_classes and not (recipe.finetuning or self.profile.has_marks):
            yield from [argument("finetune", True)] * bool(self._recipe(finetune=True))

    def _more_epochs(self) -> Iterator[str]:
        recipe, usual = self.plan.recipe, self._recipe()
        is_trained = self.plan.has_multiple_classes and has_epochs(recipe)
        if is_trained and usual and recipe.epochs <= usual.epochs:
            yield argument("epochs", max(usual.epochs, 2 * recipe.epochs))

    def _more_components(self) -> Iterator[str]:
        key = "components_per_class"
        now, usual = (getattr(recipe, key, 0) for recipe in (self.plan.recipe, self._recipe()))
        if 0 < now <= usual and self._recipe(settings={key: 2 * now}):
            yield f"{key} above {now} in {argument('settings')}"

    def _recipe(self, **changes: Any) -> Recipe | None:
        """This run's recipe as it is by default, with these options. None if they are refused."""
        recipe = self.plan.recipe
        options = RecipeOptions(recipe.name, recipe.backbone or "none", recipe.image_size, {})
        try:
            return self.plan.method.choose_recipe(self.profile, replace(options, **changes))
        except InputError:
            return None
