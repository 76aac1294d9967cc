"""`predict` and `explain`, for any engine."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Unpack, overload

from partwise.core.errors import InputError, bad_setting
from partwise.core.notices import Notice
from partwise.core.outputs import Outputs
from partwise.core.results import Explanation, Failure, Prediction
from partwise.core.wording import argument
from partwise.data.decoding import ImageLike
from partwise.data.large.overview import IN_TILES
from partwise.inference.camera_check import CameraCheck
from partwise.inference.engine import Engine, InputImage
from partwise.inference.inputs import ImageInput, Pending, is_stack, pending_images
from partwise.inference.postprocessor import Postprocessor
from partwise.inference.streaming import OnError, stream
from partwise.inference.tiled_engine import TiledEngine
from partwise.inference.tiles.options import Tile, TileOptions, Tiling
from partwise.inference.tiles.results import TiledExplanation, TiledPrediction
from partwise.inference.tiles.tiler import Illustrate, IllustrateMap, Tiler
from partwise.inference.watching import watched

DISPLAY_SIDE = 1024


class Predictor(ABC):
    def __init__(
        self, postprocessor: Postprocessor, illustrate: Illustrate, illustrate_map: IllustrateMap
    ) -> None:
        self._postprocessor, self._decision = postprocessor, postprocessor.decision
        self._illustrate = partial(_with_each_label, illustrate)
        self._illustrate_map = illustrate_map
        self._camera_check = CameraCheck(postprocessor)

    @property
    @abstractmethod
    def _engine(self) -> Engine: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the scores."""
        return self._postprocessor.classes

    @property
    def model_id(self) -> str:
        """The id that each of its answers carries."""
        return self._postprocessor.model_id

    @property
    def normal(self) -> str | None:
        """The class of good parts, if the model has one."""
        return self._decision.targets.normal

    @property
    def has_threshold(self) -> bool:
        """Whether each prediction has a `decision` and `defects`."""
        return self._decision.targets.sets_threshold

    @property
    def multi_label(self) -> bool:
        """Whether an image may get any number of labels."""
        return self._decision.multi_label

    @overload
    def predict(self, images: ImageInput) -> list[Prediction]: ...
    @overload
    def predict(
        self, images: ImageInput, *, tile: Tile, **tiling: Unpack[TileOptions]
    ) -> list[TiledPrediction]: ...
    @overload
    def predict(
        self,
        images: ImageInput,
        *,
        on_error: OnError,
        tile: Tile | None = None,
        **tiling: Unpack[TileOptions],
    ) -> list[Prediction | Failure]: ...
    def predict(
        self,
        images: ImageInput,
        *,
        on_error: OnError = "raise",
        tile: Tile | None = None,
        **tiling: Unpack[TileOptions],
    ) -> Sequence[Prediction | Failure]:
        """Classify images.

        Args:
            images: Paths, folders, PIL images, arrays, tensors or a file's bytes: one or many.
            on_error: With "raise", an unreadable image raises an `ImageError`. With "keep", it gets
                a `Failure` in place of its prediction.
            tile: Map a large image by answering each of its tiles. Give the tile's side in pixels,
                (height, width), or True for the size of the training images.
            **tiling: The options that go with `tile`: `overlap`, `normal`, `keep_blank`,
                `false_alarms` and `max_tiles`.

        Returns:
            A `Prediction` for each image, in order. With `tile`, each is a `TiledPrediction`.
        """
        return list(self.predict_each(images, on_error=on_error, tile=tile, **tiling))

    def predict_each(
        self,
        images: ImageInput,
        *,
        on_error: OnError = "raise",
        watch: bool = False,
        tile: Tile | None = None,
        **tiling: Unpack[TileOptions],
    ) -> Iterator[Prediction | Failure]:
        """Classify images, and yield each result as soon as it is known.

        Args:
            images: As in `predict`.
            on_error: As in `predict`.
            watch: Take `images` as folders, and keep answering each new image that arrives there.
            tile: As in `predict`.
            **tiling: The options that go with `tile`.
        """
        engine, tiler = self._engine, self._tiler(tile, tiling)
        limit = IN_TILES if tiler else engine.reduce_above
        groups = watched(images, engine, limit) if watch else [self._pending(images, limit)]
        if tiler:
            return tiler.predict_each(chain.from_iterable(groups), on_error)
        run = partial(self._postprocessor.outputs_for_predictions, engine)

        def predicted(image: InputImage, outputs: Outputs) -> Prediction:
            prediction = self._postprocessor.prediction(image.path, outputs)
            return replace(prediction, warnings=self._warnings(image))

        return (
            answer if isinstance(answer, Failure) else predicted(*answer)
            for pending in groups
            for answer in stream(engine, pending, run, "Predicting", on_error)
        )

    @overload
    def explain(
        self, image: ImageLike, *, against: str | None = None, label: str | None = None
    ) -> Explanation: ...
    @overload
    def explain(
        self,
        image: ImageLike,
        *,
        against: str | None = None,
        label: str | None = None,
        tile: Tile,
        **tiling: Unpack[TileOptions],
    ) -> TiledExplanation: ...
    def explain(
        self,
        image: ImageLike,
        *,
        against: str | None = None,
        label: str | None = None,
        tile: Tile | None = None,
        **tiling: Unpack[TileOptions],
    ) -> Explanation:
        """Say why one image gets its label.

        Args:
            image: A path, a PIL image, an array, a tensor or a file's bytes.
            against: The class to compare the label with. By default, the model's normal class, or
                else the runner-up.
            label: For a multi-label model, a label to explain even if the image doesn't have it.
            tile: Explain each tile of a large image, as in `predict`.
            **tiling: The options that go with `tile`.

        Returns:
            The prediction with its evidence. With `tile`, it is a `TiledExplanation`.
        """
        if isinstance(image, str | os.PathLike) and Path(image).is_dir():
            message = f"{image} is a folder. Give one image, or use `explain_each` for all of them."
            raise InputError(message, kind="not_an_image")
        if is_stack(image, grey=self._postprocessor.expects_grey):
            message = "This is a stack of images. Give one, or use `explain_each` for all of them."
            raise InputError(message, kind="not_an_image")
        (explanation,) = self.explain_each(
            [image], against=against, label=label, tile=tile, **tiling
        )
        assert isinstance(explanation, Explanation)
        return explanation

    def explain_each(
        self,
        images: ImageInput,
        *,
        against: str | None = None,
        label: str | None = None,
        on_error: OnError = "raise",
        pictures: bool = True,
        tile: Tile | None = None,
        **tiling: Unpack[TileOptions],
    ) -> Iterator[Explanation | Failure]:
        """Explain many images, and yield each result as soon as it is known.

        Args:
            images: As in `predict`.
            against: As in `explain`.
            label: As in `explain`.
            on_error: As in `predict`.
            pictures: With False, the results use less memory but can't be drawn.
            tile: As in `predict`.
            **tiling: The options that go with `tile`.
        """
        if None not in (against, label):
            both = f"{argument('against')} and {argument('label')}"
            raise bad_setting(f"{both} each name the class to ask about. Give only one.")
        against = against if label is None else label
        rival = self._decision.normal if against is None else self._decision.index(against)
        engine, tiler = self._engine, self._tiler(tile, tiling)
        pending = self._pending(images, IN_TILES if tiler else engine.reduce_above)
        run = partial(engine.explain, against=rival)
        explain_outputs = partial(self._postprocessor.explanation, against=rival)
        if tiler:
            illustrators = (self._illustrate, self._illustrate_map) if pictures else None
            return tiler.explain_each(pending, on_error, run, explain_outputs, illustrators)

        def explained(image: InputImage, outputs: Outputs) -> Explanation:
            warnings = self._warnings(image)
            explanation = replace(explain_outputs(image.path, outputs), warnings=warnings)
            return self._illustrate(explanation, image, outputs) if pictures else explanation

        side = DISPLAY_SIDE if pictures else None
        return (
            answer if isinstance(answer, Failure) else explained(*answer)
            for answer in stream(engine, pending, run, "Explaining", on_error, side)
        )

    def _pending(self, images: ImageInput, reduce_above: int) -> list[Pending]:
        return pending_images(images, reduce_above, grey=self._postprocessor.expects_grey)

    def _warnings(self, image: InputImage) -> tuple[Notice, ...]:
        assert image.camera is not None
        return image.warnings + self._camera_check.of_image(image.path, image.camera)

    def _tiler(self, tile: Tile | None, options: TileOptions) -> Tiler | None:
        tiling = Tiling.of(tile, self._postprocessor.training_size, **options)
        if tiling is None:
            return None
        if isinstance(engine := self._engine, TiledEngine):
            raise bad_setting(
                "This model was trained on large images, so it already reads them in tiles, and "
                f"gives one answer for each image. Leave out {argument('tile')}."
            )
        return Tiler(self._postprocessor, engine, tiling, self._camera_check)


def _with_each_label(
    illustrate: Illustrate, explanation: Explanation, image: InputImage, outputs: Outputs
) -> Explanation:
    each = {name: illustrate(why, image, outputs) for name, why in explanation.per_label.items()}
    return illustrate(replace(explanation, per_label=each), image, outputs)
