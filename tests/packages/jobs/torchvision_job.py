"""torchvision: image files; v2 transforms with boxes; NMS, pooled regions and deformable convolution; Mask R-CNN"""

import torch
from common import picture, report
from torchvision import io, models, ops, tv_tensors
from torchvision.transforms import v2

torch.manual_seed(0)
picture().save("picture.jpg")
image = io.decode_image("picture.jpg")
io.write_png(image, "picture.png")
boxes = tv_tensors.BoundingBoxes([[10, 10, 60, 70], [50, 20, 120, 90]], format="XYXY", canvas_size=(96, 128))
augment = v2.Compose(
    [v2.ToDtype(torch.float32, scale=True), v2.RandomPhotometricDistort(), v2.RandomAffine(10), v2.Resize(64)]
)
augmented, boxes = augment(tv_tensors.Image(image), boxes)
results = {"image": image, "gray": io.decode_image("picture.png", "GRAY"), "augmented": augmented, "boxes": boxes}

corners = torch.rand(50, 2) * 20 - 3
regions = torch.cat([torch.randint(2, (50, 1)), corners, corners + 1 + torch.rand(50, 2) * 12], 1)
rotated = torch.rand(6, 5) * torch.tensor([5, 5, 9, 9, 360])
results |= {"kept": ops.nms(regions[:, 1:], torch.rand(50), 0.3), "rotated": ops.box_iou(rotated, rotated, "cxcywhr")}
features, deformable = torch.randn(2, 12, 11, 13, requires_grad=True), ops.DeformConv2d(12, 4, 3, padding=1, groups=2)
for pool in (ops.roi_align, ops.roi_pool, ops.ps_roi_align):
    pooled = results[pool.__name__] = pool(features, regions, (2, 3), 0.5)
    results[f"{pool.__name__} gradient"] = torch.autograd.grad(pooled.square().sum(), features)[0]
offsets = torch.randn(2, 36, 11, 13, requires_grad=True)
deformed = deformable(features, offsets, torch.rand(2, 18, 11, 13))
results |= {"deformed": deformed, "offset gradient": torch.autograd.grad(deformed.square().sum(), offsets)[0]}

backbone = torch.nn.Sequential(ops.Conv2dNormActivation(3, 8, stride=4), ops.Conv2dNormActivation(8, 8, stride=2))
backbone.out_channels = 8
anchors = models.detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 1.0),))
few = {"box_batch_size_per_image": 8, "rpn_post_nms_top_n_test": 8, "box_detections_per_img": 3}
detector = models.detection.MaskRCNN(backbone, 3, min_size=64, rpn_anchor_generator=anchors, **few)
target = {"boxes": boxes.float(), "labels": torch.tensor([1, 2]), "masks": (augmented[:2] > 0.5).byte()}
losses = detector([augmented], [target])
sum(losses.values()).backward()
found = detector.eval()([augmented])[0]
report(**results, **losses, gradient=backbone[0][0].weight.grad, found=found["boxes"], masks=found["masks"])
