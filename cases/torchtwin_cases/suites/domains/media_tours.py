"""torchvision's models, decoders and rarer transforms, and what it and torchaudio refuse."""

from __future__ import annotations

from typing import Any

from ... import Data, Sym, host, torch
from ...program import Lib
from ..api.tours import Tour, Tours

V: Any = Sym(Lib("", "torchvision"))
A: Any = Sym(Lib("", "torchaudio"))
T = V.transforms


def _pixels(t: Tour, *shape: int) -> Any:
    return t.b.let("pixels", Data.of(t.rng.integers(256, size=shape), "uint8"))


def models(t: Tour) -> None:
    """Whole models are built on the meta device. Only a shallow one and a narrow block are run."""
    b, models, resnet = t.b, V.models, V.models.resnet
    for name in (
        t.one_of("resnet18", "resnet34"),
        t.one_of("resnet50", "resnet101"),
        t.one_of("vgg11", "vgg13"),
        t.one_of("vgg11_bn", "vgg16_bn"),
    ):
        with t.stop():
            with b.within(torch.device("meta")):
                model = b.let("model", getattr(models, name)(num_classes=7))
            t.see(host.repr(model), model.state_dict())
    with t.stop():
        b.do(torch.manual_seed(t.one_of(1, 2, 3)))
        model = b.let(
            "model", resnet.ResNet(resnet.Bottleneck, [1, 1, 1, 1], 3, t.chance(), 1, 4, [False, t.chance(), True])
        )
        t.see(model.eval()(t.dense((1, 3, 9, 9))).detach())
    with t.stop():
        b.do(torch.manual_seed(t.one_of(1, 2, 3)))
        t.see(resnet.BasicBlock(2, 2)(t.dense((2, 2, 4, 4))))
    weights = getattr(models, t.one_of("ResNet18_Weights", "ResNet50_Weights", "VGG16_Weights"))
    t.each(
        [weights.DEFAULT.url, weights.verify("IMAGENET1K_V1").name],
        weights.DEFAULT.transforms()(_pixels(t, 3, 256, 256) / 255)[:, ::31, ::31],
    )
    t.refuses(resnet.BasicBlock(2, 2, groups=2), resnet.BasicBlock(2, 2, dilation=2), weights.verify(1))
    t.refuses(resnet.ResNet(resnet.BasicBlock, [1] * 4, replace_stride_with_dilation=[True]))


def layers(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.weight(2, 3, 2, 2))
    norm = b.let("norm", V.ops.FrozenBatchNorm2d(3, t.one_of(1e-5, 0.1)))
    state = {name: t.dense((3,)) for name in ("weight", "bias", "running_mean", "running_var")}
    b.do(norm.load_state_dict(state | {"num_batches_tracked": torch.tensor(2)}))
    t.each_with_gradients([x], norm(x), V.ops.StochasticDepth(0.5, t.one_of("row", "batch"))(x))
    t.each(host.repr(norm), host.repr(V.ops.StochasticDepth(0.5, "row")))
    t.refuses(V.ops.stochastic_depth(x, 0.5, "column"))


def images(t: Tour) -> None:
    b, pixels, F = t.b, _pixels(t, 3, 5, 6), T.functional
    image, floats = b.let("image", F.to_pil_image(pixels)), b.let("floats", pixels / 255)
    t.each(
        T.Lambda(torch.neg)(floats),
        T.ConvertImageDtype(torch.float64)(pixels),
        F.resize(floats, [3, 3], t.one_of(0, 2, 3)),
        V.utils.make_grid([pixels, pixels]),
    )
    t.each(host.repr(T.Compose([T.ToTensor(), T.Resize(4), T.CenterCrop(3)])))
    t.each(*(T.v2.ToImage()(each).as_subclass(torch.Tensor) for each in (image, pixels[0], host.numpy.array(image))))
    t.each(*(T.v2.ToDtype(torch.float32, scale)(pixels) for scale in (False, True)))
    t.refuses(
        T.Lambda(1),
        T.Resize(None),
        F.resize(floats, [3, 3], "a"),
        T.Pad(1, "a"),
        T.Pad(1, padding_mode="any"),
        F.pad(image, 1, (1, 2)),
    )
    t.refuses(
        F.pil_to_tensor(pixels),
        F.to_tensor(pixels),
        F.to_tensor(host.numpy.ones(3)),
        F.to_pil_image(1),
        F.to_pil_image(pixels[None]),
    )
    t.refuses(
        F.to_pil_image(pixels, "L"),
        F.convert_image_dtype(image),
        F.convert_image_dtype(floats, torch.int32),
        F.get_dimensions(1),
    )
    t.refuses(
        F.normalize(pixels, 0.5, 0.5),
        F.normalize(floats[0], 0.5, 0.5),
        F.rgb_to_grayscale(floats, 2),
        F.rgb_to_grayscale(floats[:2]),
    )
    t.refuses(V.utils.make_grid(1), T.RandomResizedCrop(3, 0.5), V.datasets.FakeData(2)[2])
    t.each(host.repr(V.datasets.FakeData(t.one_of(2, 5))))
    t.refuses(V.datasets.VisionDataset("root", host.abs, host.abs), host.len(V.datasets.VisionDataset("root")))
    for kind in (V.datasets.ImageFolder, V.datasets.MNIST, V.datasets.CIFAR10):
        with t.refusal(), b.within(folder := b.let("folder", host.tempfile.TemporaryDirectory())):
            b.do(kind(folder.name))


def sounds(t: Tour) -> None:
    x, F, T = t.b.let("x", t.dense((64,))), A.functional, A.transforms
    t.refuses(
        F.melscale_fbanks(9, 0, 8, 2, 16, "any"),
        F.melscale_fbanks(9, 0, 8, 2, 16, None, "any"),
        F.create_dct(2, 4, "any"),
    )
    t.refuses(F.resample(x, 2, 3, resampling_method="any"), F.resample(x, 2, 3, 0), F.resample(x.long(), 2, 3))
    t.refuses(T.Spectrogram(16, normalized=1.5)(x), T.InverseSpectrogram(16)(x.view(8, 8)), T.MelScale(2, 16, 9.0, 8.0))
    t.refuses(
        T.InverseMelScale(9, 2, driver="any"),
        T.InverseMelScale(9, 2)(x.view(8, 8)),
        T.AmplitudeToDB(top_db=-1),
        T.MFCC(dct_type=3),
    )


VISION: Tours = {"models/tour": models, "ops.FrozenBatchNorm2d/tour": layers, "transforms/tour": images}
AUDIO: Tours = {"functional/tour": sounds}
