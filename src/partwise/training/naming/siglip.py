"""SigLIP, which embeds pictures and texts so that matching ones have a high cosine."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL.Image import Image, Resampling
from torch import Tensor

from partwise.backbones.web_pages import naming_web_pages
from partwise.core.console import log, track
from partwise.core.errors import InputError

MODEL = "google/siglip-base-patch16-224"
MODEL_VARIABLE = "PARTWISE_NAMING_MODEL"
BATCH = 16


class Siglip:
    def __init__(self) -> None:
        """Downloads the model, unless it is in Hugging Face's cache or the user gave a folder."""
        from transformers import PreTrainedTokenizerFast, SiglipModel

        from partwise.backbones.adapters.transformers import quiet_transformers

        name = os.environ.get(MODEL_VARIABLE) or MODEL
        log.info("Opening %s%s", name, ", which is downloaded once (813 MB)" * (name == MODEL))
        other_way = (
            f"On a machine that is online, run `hf download {MODEL} --local-dir DIR`, copy that "
            f"folder here and set {MODEL_VARIABLE} to it."
        )
        with naming_web_pages(name, kind="naming_model", other_way=other_way), quiet_transformers():
            try:
                # Not AutoTokenizer, which gives the same tokens but needs sentencepiece.
                self._tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
                self._model: Any = SiglipModel.from_pretrained(name, use_safetensors=True)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Suggesting names needs the model {name}, which could not be opened or "
                    f"downloaded. {other_way}",
                    kind="naming_model",
                ) from error

    @torch.no_grad()
    def of_texts(self, texts: Sequence[str]) -> Tensor:
        # It was trained on texts that were padded to their full length.
        length = self._model.config.text_config.max_position_embeddings
        options = {"padding": "max_length", "max_length": length, "truncation": True}
        tokens = torch.tensor(self._tokenizer(list(texts), **options)["input_ids"])
        outputs = [self._model.text_model(batch).pooler_output for batch in tokens.split(BATCH)]
        return F.normalize(torch.cat(outputs))

    @torch.no_grad()
    def of_images(self, images: Sequence[Image]) -> Tensor:
        size, outputs = (self._model.config.vision_config.image_size,) * 2, []
        starts = range(0, len(images), BATCH)
        for start in track(starts, "Looking at crops", len(starts)):
            batch = [
                x.convert("RGB").resize(size, Resampling.BICUBIC) for x in images[start:][:BATCH]
            ]
            pixels = torch.from_numpy(np.array(batch)).permute(0, 3, 1, 2) / 127.5 - 1
            outputs.append(self._model.vision_model(pixels).pooler_output)
        return F.normalize(torch.cat(outputs))
