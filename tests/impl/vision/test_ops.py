import torchtwin as torch
from torchtwin.vision.ops import StochasticDepth


def test_stochastic_depth_drops_whole_rows_only_in_training():
    layer, x = StochasticDepth(0.5, "row"), torch.ones(32, 2)
    torch.manual_seed(0)
    assert set(map(tuple, layer(x).tolist())) == {(0, 0), (2, 2)}
    assert layer.eval()(x) is x
