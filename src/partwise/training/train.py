"""Training a new model: the stages, in turn."""

from dataclasses import dataclass
from functools import partial

from partwise.backbones.backbone import Backbone
from partwise.backbones.preparation import encode, whiten_
from partwise.core.errors import bad_setting
from partwise.core.method import RecipeOptions, TakesSeveralLabels
from partwise.core.wording import argument
from partwise.data.dataset import Dataset
from partwise.data.picture import ValueRange
from partwise.data.spec import DataSpec
from partwise.data.surveying import typical_shape
from partwise.methods import method_named
from partwise.store.bundle import ModelBundle
from partwise.training.baseline import fit_baseline
from partwise.training.finetuning import finetune_backbone
from partwise.training.fitting import Run, fit_model
from partwise.training.job import Job, opened
from partwise.training.normality.stage import with_normality
from partwise.training.packing import Packing, finish
from partwise.training.partition import partition
from partwise.training.parts.trial import with_untested_parts
from partwise.training.plan import Planner, profile_of
from partwise.training.views.scales import AskedTile
from partwise.training.views.stage import choose_view

DEFAULT_METHOD = "cbc"


@dataclass(frozen=True)
class TrainingOptions:
    """The arguments of `train` that say what to learn, and how."""

    method: str | None
    recipe: RecipeOptions
    backbone: Backbone | None  # if the user gave a module
    seed: int
    value_range: ValueRange | None
    baseline: bool
    tile: AskedTile = None

    def planner(self, dataset: Dataset, default_method: str = DEFAULT_METHOD) -> Planner:
        method = self.method or default_method
        if dataset.multi_label and not isinstance(method_named(method), TakesSeveralLabels):
            raise bad_setting(
                f"{method_named(method).title} gives each image exactly one class, so it can't "
                f"train with {argument('multi_label', True)}. Leave out {argument('method')}."
            )
        profile = profile_of(dataset, *typical_shape(dataset))
        settings = (self.recipe, self.seed, self.value_range)
        return Planner(dataset.train_classes, profile, method, *settings, dataset.normal)


def train_afresh(job: Job, options: TrainingOptions) -> ModelBundle:
    with opened(job, DataSpec()) as work:
        view = choose_view(work, options.planner(work.dataset), options.backbone, options.tile)
        plan, data = view.plan, encode(view.data, whiten=False)
        folds = partition(data, plan.recipe, plan.seed)
        if plan.shared_parts and not plan.task.locator:
            plan = with_untested_parts(plan, folds.training, data.workspace.processes)
        run = Run(plan, data, folds, view.checkpoints, work.decision)
        if plan.recipe.whiten:
            whiten_(data, fit_to=folds.training, smoothing=plan.smoothing)
        run = with_normality(run)
        fit = fit_model(run, baseline_follows=options.baseline)
        baseline = fit_baseline(run, from_scratch=options.baseline, depths=view.depths)
        if plan.recipe.finetuning:
            run, fit = finetune_backbone(run, fit, plan.recipe.finetuning)

        packing = Packing(
            work.spec,
            job.private,
            job.report,
            baseline,
            view.choice,
            view.notices,
            job.mm_per_pixel,
        )
        return work.publish(partial(finish, run, fit, packing))
