"""segmentation-models-pytorch: a U-Net and a DeepLabV3+, with Dice and focal losses, gradients and IoU"""

import segmentation_models_pytorch as smp
import torch
from common import report

torch.manual_seed(0)
images, masks, results = torch.rand(2, 3, 64, 64), torch.randint(3, (2, 64, 64)), {}
for architecture, encoder in [("unet", "resnet18"), ("deeplabv3plus", "mobilenet_v2")]:
    model = smp.create_model(architecture, encoder, encoder_weights=None, classes=3)
    logits = model(images)
    loss = smp.losses.DiceLoss("multiclass")(logits, masks) + smp.losses.FocalLoss("multiclass")(logits, masks)
    loss.backward()
    counts = smp.metrics.get_stats(logits.argmax(1), masks, mode="multiclass", num_classes=3)
    results |= {
        f"{architecture} logits": logits,
        f"{architecture} loss": loss,
        f"{architecture} gradient": model.segmentation_head[0].weight.grad,
        f"{architecture} overlap": smp.metrics.iou_score(*counts, reduction="micro"),
    }
report(**results)
