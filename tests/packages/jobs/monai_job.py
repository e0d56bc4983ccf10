"""monai: transforms on volumes; training a 3-D U-Net; sliding-window inference; Dice"""

import monai
import numpy as np
import torch
from common import report
from monai import transforms

monai.utils.set_determinism(0)
keys, volumes = ["image", "label"], np.random.rand(4, 20, 20, 20).astype("float32")
prepare = transforms.Compose(
    [
        transforms.EnsureChannelFirstd(keys, channel_dim="no_channel"),
        transforms.Spacingd(keys, (1.1, 1.1, 1.1), mode=("bilinear", "nearest")),
        transforms.NormalizeIntensityd("image"),
        transforms.RandAffined(keys, prob=1, rotate_range=0.2, mode=("bilinear", "nearest")),
        transforms.RandCropByPosNegLabeld(keys, "label", (8, 8, 8), num_samples=2),
        transforms.RandGaussianSmoothd("image", prob=1),
    ]
)
data = monai.data.Dataset([{"image": one, "label": (one > 0.6).astype("float32")} for one in volumes], prepare)
model = monai.networks.nets.UNet(3, 1, 2, (4, 8), (2,), num_res_units=1)
optimizer, losses = torch.optim.SGD(model.parameters(), 0.1), []
for batch in monai.data.DataLoader(data, batch_size=2):
    loss = monai.losses.DiceCELoss(to_onehot_y=True, softmax=True)(model(batch["image"]), batch["label"])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
with torch.no_grad():
    whole = torch.tensor(volumes[:1, None])
    logits = monai.inferers.sliding_window_inference(whole, (16, 16, 16), 2, model, mode="gaussian")
    dice = monai.metrics.DiceMetric()(logits.argmax(1, keepdim=True), whole > 0.6)
report(images=batch["image"], affine=batch["image"].affine, losses=losses, logits=logits, dice=dice)
