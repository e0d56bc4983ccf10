"""The residual networks of He et al. (2015), with torchvision's state dict keys and initial weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchtwin import Tensor, nn

from ._weights import Weights, builder

__all__ = [
    "BasicBlock",
    "Bottleneck",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
]

_Norm = Callable[[int], nn.Module] | None


def _conv(inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, side, stride, side // 2 * dilation, dilation, groups, bias=False)


class _Block(nn.Module):
    """Convolutions `conv1`, `conv2`... with their norms `bn1`, `bn2`..., added to a shortcut."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        convolutions = self._convolutions(inplanes, planes, stride, groups, base_width, dilation)
        for number, convolution in enumerate(convolutions, 1):
            self.add_module(f"conv{number}", convolution)
            self.add_module(f"bn{number}", (norm_layer or nn.BatchNorm2d)(convolution.out_channels))
            if number == (1 if len(convolutions) == 2 else 3):  # its place in torchvision's list of children
                self.relu = nn.ReLU(inplace=True)
        self.downsample, self.stride, self._depth = downsample, stride, len(convolutions)

    def _convolutions(
        self, inputs: int, planes: int, stride: int, groups: int, base_width: int, dilation: int
    ) -> list[nn.Module]:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        branch = self.bn1(self.conv1(x))
        for number in range(2, self._depth + 1):
            branch = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(self.relu(branch)))
        branch += x if self.downsample is None else self.downsample(x)
        return self.relu(branch)


class BasicBlock(_Block):
    """Two 3 × 3 convolutions."""

    def _convolutions(
        self, inputs: int, planes: int, stride: int, groups: int, base_width: int, dilation: int
    ) -> list[nn.Module]:
        if (groups, base_width) != (1, 64):
            raise ValueError(f"BasicBlock: needs groups=1 and base_width=64, got {groups} and {base_width}")
        if dilation > 1:
            raise NotImplementedError("BasicBlock: cannot be dilated; Bottleneck can")
        return [_conv(inputs, planes, 3, stride), _conv(planes, planes, 3)]


class Bottleneck(_Block):
    """A 3 × 3 convolution, which has the stride, between two of 1 × 1 that narrow and widen."""

    expansion = 4

    def _convolutions(
        self, inputs: int, planes: int, stride: int, groups: int, base_width: int, dilation: int
    ) -> list[nn.Module]:
        inner = planes * base_width // 64 * groups
        return [
            _conv(inputs, inner, 1),
            _conv(inner, inner, 3, stride, groups, dilation),
            _conv(inner, planes * self.expansion, 1),
        ]


class ResNet(nn.Module):
    """A stem, four stages of `layers[i]` blocks, global pooling and a linear layer `fc`."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        dilates = [False] * 3 if replace_stride_with_dilation is None else replace_stride_with_dilation
        if len(dilates) != 3:
            raise ValueError(f"ResNet: replace_stride_with_dilation needs a flag for each of 3 stages, got {dilates}")
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1, self.bn1 = _conv(3, 64, 7, 2), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        for stage, dilate in enumerate((False, *dilates)):
            self.add_module(
                f"layer{stage + 1}", self._make_layer(block, 64 << stage, layers[stage], 2 if stage else 1, dilate)
            )
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(self.inplanes, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(module, _Block):
                nn.init.zeros_(getattr(module, f"bn{module._depth}").weight)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False) -> nn.Module:
        inputs, outputs, dilation, shortcut = self.inplanes, planes * block.expansion, self.dilation, None
        if dilate:
            self.dilation, stride = dilation * stride, 1
        if (inputs, stride) != (outputs, 1):
            shortcut = nn.Sequential(_conv(inputs, outputs, 1, stride), self._norm_layer(outputs))
        self.inplanes = outputs
        forms = [(inputs, stride, shortcut, dilation)] + [(outputs, 1, None, self.dilation)] * (blocks - 1)
        return nn.Sequential(
            *(
                block(n, planes, step, down, self.groups, self.base_width, d, self._norm_layer)
                for n, step, down, d in forms
            )
        )

    def forward(self, x: Tensor) -> Tensor:
        for name in ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4", "avgpool"):
            x = getattr(self, name)(x)
        return self.fc(x.flatten(1))


class ResNet18_Weights(Weights):
    IMAGENET1K_V1 = "resnet18-f37072fd.pth", 256
    DEFAULT = IMAGENET1K_V1


class ResNet34_Weights(Weights):
    IMAGENET1K_V1 = "resnet34-b627a593.pth", 256
    DEFAULT = IMAGENET1K_V1


class ResNet50_Weights(Weights):
    IMAGENET1K_V1 = "resnet50-0676ba61.pth", 256
    IMAGENET1K_V2 = "resnet50-11ad3fa6.pth", 232
    DEFAULT = IMAGENET1K_V2


class ResNet101_Weights(Weights):
    IMAGENET1K_V1 = "resnet101-63fe2227.pth", 256
    IMAGENET1K_V2 = "resnet101-cd907fc2.pth", 232
    DEFAULT = IMAGENET1K_V2


class ResNet152_Weights(Weights):
    IMAGENET1K_V1 = "resnet152-394f9c45.pth", 256
    IMAGENET1K_V2 = "resnet152-f82ba261.pth", 232
    DEFAULT = IMAGENET1K_V2


resnet18 = builder("resnet18", ResNet18_Weights, ResNet, BasicBlock, (2, 2, 2, 2))
resnet34 = builder("resnet34", ResNet34_Weights, ResNet, BasicBlock, (3, 4, 6, 3))
resnet50 = builder("resnet50", ResNet50_Weights, ResNet, Bottleneck, (3, 4, 6, 3))
resnet101 = builder("resnet101", ResNet101_Weights, ResNet, Bottleneck, (3, 4, 23, 3))
resnet152 = builder("resnet152", ResNet152_Weights, ResNet, Bottleneck, (3, 8, 36, 3))
