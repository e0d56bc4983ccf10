"""timm: the training transform with RandAugment, erasing and Mixup; training three models; averaged weights"""

import random

import numpy as np
import timm
import torch
from common import picture, report
from timm.data import Mixup, create_transform
from timm.loss import SoftTargetCrossEntropy
from timm.optim import create_optimizer_v2
from timm.utils import ModelEmaV3

random.seed(0)
np.random.seed(0)
torch.manual_seed(0)
transforms = [
    create_transform(32, is_training=True),
    create_transform(32, is_training=True, auto_augment="rand-m9-mstd0.5", re_prob=0.5, re_mode="pixel"),
    create_transform(32),
]
batch = torch.stack([transform(picture(seed=seed)) for transform in transforms for seed in range(2)])
results = {"batch": batch}
for name, options in {"test_convnext": {}, "test_vit": {"img_size": 32}, "test_efficientnet": {}}.items():
    model = timm.create_model(name, num_classes=4, drop_path_rate=0.1, **options)
    optimizer, average, losses = create_optimizer_v2(model, "sgd", lr=0.002), ModelEmaV3(model, decay=0.5), []
    for _ in range(3):
        images, targets = Mixup(cutmix_alpha=1.0, num_classes=4)(batch.clone(), torch.arange(6) % 4)
        loss = SoftTargetCrossEntropy()(model(images), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        average.update(model)
        losses.append(loss.item())
    results |= {f"{name} losses": losses, f"{name} logits": average.module(batch)}
report(**results)
