"""Everything from raw pixels to an explanation, as one module with no branch on a value."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.data.picture import LUMA
from partwise.method import Classifier
from partwise.store.folder import Contents
from partwise.trust.familiarity import familiarity
from partwise.trust.rejection import clarity


class Graph(nn.Module):
    """RGB images (N × H × W × 3, of any size) to the outputs that docs/export.md lists."""

    def __init__(self, contents: Contents, classifier: Classifier) -> None:
        super().__init__()
        self.config = contents.config
        self.references = None if contents.references is None else contents.references.float()
        self.classifier, self.head, self.backbone = classifier, classifier.module, contents.backbone
        deep = self.config.preprocessing.value_range
        self.dtype = torch.float32 if deep else torch.uint8
        self.value_range = deep or (0.0, 255.0)
        self.eval()

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        inputs, embeddings = self._preprocessed(image), None
        if self.backbone is not None:
            features, embeddings = self.backbone.features_and_embedding(inputs)
            inputs = self.backbone.whitening(features)
        account = self.classifier.account(inputs)
        scores = account.scores
        outputs = {
            "scores": scores,
            "confidence": (scores / self.config.calibration.temperature).softmax(1).amax(1),
            "rejected": self._rejected(
                scores, account.embeddings if embeddings is None else embeddings
            ),
            "contributions": account.contributions,
        }
        if account.regions is not None:
            outputs["boxes"] = _boxes(account.regions, *image.shape[1:3])
        return outputs

    def _preprocessed(self, image: Tensor) -> Tensor:
        """The steps of `Preprocessing`, in its order."""
        to, pixels = self.config.preprocessing, image.float()
        if to.channels == 1:
            pixels = pixels @ torch.tensor(LUMA)[:, None]
        pixels = F.interpolate(
            pixels.permute(0, 3, 1, 2), (to.height, to.width), mode="bilinear", antialias=True
        )
        black, white = self.value_range
        return ((pixels - black) / (white - black)).clamp(0, 1)

    def _rejected(self, scores: Tensor, embeddings: Tensor) -> Tensor:
        rule = self.config.rejection
        if rule is None or self.references is None:
            return torch.zeros_like(scores[:, 0], dtype=torch.bool)
        unfamiliar = familiarity(embeddings, self.references) < rule.min_familiarity
        return unfamiliar | (clarity(rule, scores) < 0)


def _boxes(regions: Tensor, height: int, width: int) -> Tensor:
    """The smallest boxes of whole pixels, as in an explanation. An empty region stays zeros."""
    size = torch.stack([torch.scalar_tensor(width), torch.scalar_tensor(height)])
    start, end = ((corner * size * 100).round() / 100 for corner in regions.split(2, 2))
    first = start.floor().minimum(size - 1)
    boxes = torch.cat([first, end.ceil().maximum(first + 1)], 2)
    return (boxes * (regions[:, :, 2:3] > 0)).long()
