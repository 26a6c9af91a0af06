"""torchvision's Mask R-CNN on a ResNet-18, cut down to find two large things on a laptop."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor

from pleura.imaging.lung_masks import LUNGS
from pleura.networks.backbones import IMAGENET, timm_backbone
from pleura.networks.loop import Network

BACKBONE = "resnet18.a1_in1k"
WIDTH = 64
LEAST_SCORE = 0.5


class _Pyramid(nn.Module):
    """A feature pyramid's level at an eighth of the picture. Lungs need no other size."""

    out_channels = WIDTH

    def __init__(self, weights: str) -> None:
        super().__init__()
        self.body = timm_backbone(
            BACKBONE, weights, in_chans=1, features_only=True, out_indices=(2, 3, 4)
        )
        for name, parameter in self.body.named_parameters():
            # The first layers find edges, as they do in any picture.
            parameter.requires_grad = not name.startswith(("conv1", "bn1", "layer1"))
        self.pyramid = ops.FeaturePyramidNetwork([128, 256, 512], WIDTH)

    def forward(self, pictures: Tensor) -> Tensor:
        levels = OrderedDict((str(depth), level) for depth, level in enumerate(self.body(pictures)))
        return self.pyramid(levels)["0"]


class MaskRcnn(Network):
    """(1, 1, side, side) to each lung's logits at that size, from its best detection."""

    def __init__(self, side: int, weights: str = IMAGENET) -> None:
        super().__init__()
        classes = len(LUNGS) + 1
        self.detector = detection.MaskRCNN(
            _Pyramid(weights),
            min_size=side,
            max_size=side,
            image_mean=[0.0],
            image_std=[1.0],
            rpn_anchor_generator=AnchorGenerator([[side // 3, side // 2]], [[1.3, 2.2]]),
            rpn_pre_nms_top_n_train=300,
            rpn_post_nms_top_n_train=32,
            rpn_pre_nms_top_n_test=300,
            rpn_post_nms_top_n_test=24,
            rpn_batch_size_per_image=64,
            box_roi_pool=ops.MultiScaleRoIAlign(["0"], 7, 2),
            box_head=TwoMLPHead(WIDTH * 7 * 7, 256),
            box_predictor=FastRCNNPredictor(256, classes),
            box_batch_size_per_image=24,
            box_detections_per_img=6,
            mask_roi_pool=ops.MultiScaleRoIAlign(["0"], 14, 2),
            mask_head=MaskRCNNHeads(WIDTH, [WIDTH] * 4, 1),
            mask_predictor=MaskRCNNPredictor(WIDTH, WIDTH // 2, classes),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        (found,) = self.detector([pictures[0]])
        # An empty mask with the least score wins where no detection beats it.
        masks = torch.cat([torch.zeros_like(pictures), found["masks"]])
        least = pictures.new_full((1,), LEAST_SCORE)
        scores = (found["scores"] * (found["labels"] == value) for value in LUNGS.values())
        return (
            torch.cat([masks[torch.cat([least, score]).argmax()] for score in scores])[None] - 0.5
        )

    def loss(self, *batch: Tensor) -> Tensor:
        pictures, masks = batch
        targets = []
        for lungs in masks:
            # A box needs two rows and two columns.
            present = ((lungs.any(1).sum(1) > 1) & (lungs.any(2).sum(1) > 1)).nonzero()[:, 0]
            kept = lungs[present].to(torch.uint8)
            targets.append(
                {"boxes": ops.masks_to_boxes(kept), "labels": present + 1, "masks": kept}
            )
        return torch.stack(list(self.detector(list(pictures), targets).values())).sum()
