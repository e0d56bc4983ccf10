"""The networks of Simonyan and Zisserman (2014), with torchvision's state dict keys and initial weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchtwin import Tensor, nn

from ._weights import Weights, builder

__all__ = [
    "VGG",
    "VGG11_BN_Weights",
    "VGG11_Weights",
    "VGG13_BN_Weights",
    "VGG13_Weights",
    "VGG16_BN_Weights",
    "VGG16_Weights",
    "VGG19_BN_Weights",
    "VGG19_Weights",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]

# Numbers drawn for weights that are then replaced would shift all that a seeded script draws later.
_TRAINED = {"init_weights": False}


class VGG(nn.Module):
    """`features`, pooled to 7 × 7, then a `classifier` of three linear layers."""

    def __init__(
        self, features: nn.Module, num_classes: int = 1000, init_weights: bool = True, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.features, self.avgpool, self.classifier = features, nn.AdaptiveAvgPool2d((7, 7)), nn.Sequential()
        for width in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(width, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            self.apply(_initialise)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


def _initialise(layer: Any) -> None:
    if isinstance(layer, nn.Conv2d):
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    elif isinstance(layer, nn.Linear):
        nn.init.normal_(layer.weight, std=0.01)
    elif isinstance(layer, nn.BatchNorm2d):
        nn.init.ones_(layer.weight)
    else:
        return
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def _vgg(depths: Sequence[int], has_norms: bool, **options: Any) -> VGG:
    features, inputs = nn.Sequential(), 3
    for depth, width in zip(depths, (64, 128, 256, 512, 512)):
        for _ in range(depth):
            features.append(nn.Conv2d(inputs, width, 3, padding=1))
            features.extend([nn.BatchNorm2d(width)] * has_norms + [nn.ReLU(inplace=True)])
            inputs = width
        features.append(nn.MaxPool2d(2, 2))
    return VGG(features, **options)


class VGG11_Weights(Weights):
    IMAGENET1K_V1 = "vgg11-8a719046.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG11_BN_Weights(Weights):
    IMAGENET1K_V1 = "vgg11_bn-6002323d.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG13_Weights(Weights):
    IMAGENET1K_V1 = "vgg13-19584684.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG13_BN_Weights(Weights):
    IMAGENET1K_V1 = "vgg13_bn-abd245e5.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG16_Weights(Weights):
    IMAGENET1K_V1 = "vgg16-397923af.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG16_BN_Weights(Weights):
    IMAGENET1K_V1 = "vgg16_bn-6c64b313.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG19_Weights(Weights):
    IMAGENET1K_V1 = "vgg19-dcbb9e9d.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG19_BN_Weights(Weights):
    IMAGENET1K_V1 = "vgg19_bn-c79401a0.pth", 256
    DEFAULT = IMAGENET1K_V1


vgg11 = builder("vgg11", VGG11_Weights, _vgg, (1, 1, 2, 2, 2), False, trained=_TRAINED)
vgg11_bn = builder("vgg11_bn", VGG11_BN_Weights, _vgg, (1, 1, 2, 2, 2), True, trained=_TRAINED)
vgg13 = builder("vgg13", VGG13_Weights, _vgg, (2, 2, 2, 2, 2), False, trained=_TRAINED)
vgg13_bn = builder("vgg13_bn", VGG13_BN_Weights, _vgg, (2, 2, 2, 2, 2), True, trained=_TRAINED)
vgg16 = builder("vgg16", VGG16_Weights, _vgg, (2, 2, 3, 3, 3), False, trained=_TRAINED)
vgg16_bn = builder("vgg16_bn", VGG16_BN_Weights, _vgg, (2, 2, 3, 3, 3), True, trained=_TRAINED)
vgg19 = builder("vgg19", VGG19_Weights, _vgg, (2, 2, 4, 4, 4), False, trained=_TRAINED)
vgg19_bn = builder("vgg19_bn", VGG19_BN_Weights, _vgg, (2, 2, 4, 4, 4), True, trained=_TRAINED)
