"""Residual networks (He et al., 2015), with torchvision's names for their parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rushlight import nn
from rushlight._core import Tensor
from rushlight.nn.modules.utils import _depth

from ._weights import architecture

__all__ = [
    "ResNet", "ResNet18_Weights", "ResNet34_Weights", "ResNet50_Weights", "ResNet101_Weights", "ResNet152_Weights",
    "resnet18", "resnet34", "resnet50", "resnet101", "resnet152",
]  # fmt: skip

Norm = Callable[[int], nn.Module]


def conv3x3(in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Conv2d:
    """A padded 3x3 convolution with no bias."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A 1x1 convolution with no bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class _Block(nn.Module):
    """Convolutions, each with a norm, whose result is added to the input."""

    expansion: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Norm | None = None,
    ) -> None:
        super().__init__()
        for name, layer in self._layers(inplanes, planes, stride, groups, base_width, dilation, norm_layer).items():
            self.add_module(name, layer)
        self.downsample, self.stride = downsample, stride

    _layers: Callable[..., dict[str, nn.Module]]

    def _join(self, residual: Tensor, x: Tensor) -> Tensor:
        return self.relu(residual + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Two 3x3 convolutions."""

    expansion = 1

    def _layers(
        self, inputs: int, outputs: int, stride: int, groups: int, base_width: int, dilation: int, norm: Norm | None
    ) -> dict[str, nn.Module]:
        if (groups, base_width, dilation) != (1, 64, 1):
            raise ValueError("BasicBlock has no groups, other widths or dilation: use Bottleneck")
        norm = norm or nn.BatchNorm2d
        first = {"conv1": conv3x3(inputs, outputs, stride), "bn1": norm(outputs)}
        second = {"conv2": conv3x3(outputs, outputs), "bn2": norm(outputs)}
        return {**first, "relu": nn.ReLU(inplace=True), **second}

    def forward(self, x: Tensor) -> Tensor:
        return self._join(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))), x)


class Bottleneck(_Block):
    """A narrow 3x3 convolution between two 1x1 ones."""

    expansion = 4

    def _layers(
        self, inputs: int, planes: int, stride: int, groups: int, base_width: int, dilation: int, norm: Norm | None
    ) -> dict[str, nn.Module]:
        width = planes * base_width // 64 * groups
        layers: dict[str, nn.Module] = {}
        convolutions = (
            conv1x1(inputs, width),
            conv3x3(width, width, stride, groups, dilation),
            conv1x1(width, planes * self.expansion),
        )
        for number, conv in enumerate(convolutions, 1):
            layers |= {f"conv{number}": conv, f"bn{number}": (norm or nn.BatchNorm2d)(conv.out_channels)}
        return {**layers, "relu": nn.ReLU(inplace=True)}

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))
        return self._join(self.bn3(self.conv3(narrow)), x)


class ResNet(nn.Module):
    """A stem, four stages with `layers` blocks each, and a linear classifier."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Norm | None = None,
    ) -> None:
        super().__init__()
        norm, dilated = norm_layer or nn.BatchNorm2d, replace_stride_with_dilation or [False] * 3
        if len(layers) != 4 or len(dilated) != 3:
            raise ValueError(f"ResNet: expected 4 layers and 3 choices of dilation, found {layers} and {dilated}")
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), norm(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        inputs, dilation, shared = 64, 1, (groups, width_per_group)
        for stage, (count, dilate) in enumerate(zip(layers, [False, *dilated], strict=True)):
            planes, stride = 64 << stage, 2 if stage and not dilate else 1
            outputs, shortcut = planes * block.expansion, None
            if stride > 1 or inputs != outputs:
                shortcut = nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
            first = block(inputs, planes, stride, shortcut, *shared, dilation, norm)
            inputs, dilation = outputs, dilation * (2 if dilate else 1)
            rest = (block(inputs, planes, 1, None, *shared, dilation, norm) for _ in _depth(count)[1:])
            self.add_module(f"layer{stage + 1}", nn.Sequential(first, *rest))
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(inputs, num_classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(layer, _Block):
                nn.init.zeros_(getattr(layer, "bn3", layer.bn2).weight)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return self.fc(self.avgpool(self.layer4(self.layer3(self.layer2(self.layer1(x))))).flatten(1))


_basic, _deep = partial(partial, ResNet, BasicBlock), partial(partial, ResNet, Bottleneck)
resnet18, ResNet18_Weights = architecture("ResNet18", _basic([2, 2, 2, 2]), "f37072fd")
resnet34, ResNet34_Weights = architecture("ResNet34", _basic([3, 4, 6, 3]), "b627a593")
resnet50, ResNet50_Weights = architecture("ResNet50", _deep([3, 4, 6, 3]), "0676ba61", "11ad3fa6")
resnet101, ResNet101_Weights = architecture("ResNet101", _deep([3, 4, 23, 3]), "63fe2227", "cd907fc2")
resnet152, ResNet152_Weights = architecture("ResNet152", _deep([3, 8, 36, 3]), "394f9c45", "f82ba261")
