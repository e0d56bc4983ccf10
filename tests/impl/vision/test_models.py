import pytest

import torchtwin as torch
from torchtwin.vision import models, ops


@pytest.mark.parametrize(
    ("name", "count"),
    [("resnet18", 11_689_512), ("resnet152", 60_192_808), ("vgg16", 138_357_544), ("vgg19_bn", 143_678_248)],
)
def test_a_network_has_its_published_size(name, count):
    with torch.device("meta"):
        assert sum(param.numel() for param in getattr(models, name)().parameters()) == count


def test_a_seed_gives_torchvisions_outputs():
    torch.manual_seed(0)
    model = models.resnet.ResNet(models.resnet.Bottleneck, [1, 2, 1, 1], 3, replace_stride_with_dilation=[True] * 3)
    assert model.eval()(torch.randn(1, 3, 16, 16))[0].tolist() == pytest.approx(
        [0.10732, -0.1011, -0.0077624], rel=1e-3
    )


def test_named_weights_come_from_the_cache_of_hub(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    saved = models.resnet18().state_dict()
    torch.save(saved, tmp_path / "hub/checkpoints/resnet18-f37072fd.pth")
    assert models.resnet18(weights="DEFAULT").fc.bias.equal(saved["fc.bias"])
    with pytest.raises(ValueError, match="1000"):
        models.resnet18(pretrained=True, num_classes=2)


def test_a_frozen_batch_norm_is_one_in_eval_mode():
    norm, frozen, x = torch.nn.BatchNorm2d(2), ops.FrozenBatchNorm2d(2), torch.randn(3, 2, 2, 2)
    norm(x * 3 + 1)
    frozen.load_state_dict(norm.state_dict())
    torch.testing.assert_close(frozen(x), norm.eval()(x))


def test_a_vgg_that_gets_weights_draws_no_initial_ones_of_its_own(monkeypatch):
    drawn = []
    monkeypatch.setattr(torch.nn.init, "kaiming_normal_", lambda weight, **options: drawn.append(weight))
    with torch.device("meta"):
        state = models.vgg11().state_dict()
        assert len(drawn) == 8
        monkeypatch.setattr(torch.hub, "load_state_dict_from_url", lambda *args, **kwargs: state)
        models.vgg11(weights="DEFAULT")
    assert len(drawn) == 8
