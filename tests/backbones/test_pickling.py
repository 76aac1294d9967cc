import pickle

import torch
from support import write_backbone

from partwise.backbones.loading import fetch_backbone


def test_a_backbone_that_has_read_several_depths_can_go_to_another_process(tmp_path):
    backbone, images = (
        fetch_backbone(str(write_backbone(tmp_path, blocks=2))),
        torch.rand(1, 3, 28, 28),
    )
    expected = backbone.at_depths(images, [1, 2])
    torch.testing.assert_close(
        pickle.loads(pickle.dumps(backbone)).at_depths(images, [1, 2]), expected
    )
