from collections import Counter

import numpy as np
import pytest
import torch

from torchtwin_cases import Adapter, Data, run
from torchtwin_cases.layouts import overlaps, relaid
from torchtwin_cases.program import walk
from torchtwin_cases.suites.ops.assembly import Assembler
from torchtwin_cases.suites.ops.entries import Entry
from torchtwin_cases.suites.ops.geometry import windows
from torchtwin_cases.suites.ops.networks import Networks


def layer_cases(name, count):
    path, floats = f"nn.functional.{name}", ("float32",)
    entry = Entry(path, path, "OpInfo", floats, floats, False, (), True, False, False, False, False, (), (), {})
    return list(Networks(Assembler(entry, "float32", np.random.default_rng(0)), [], count).cases())


@pytest.mark.parametrize(
    "name", ["conv2d", "conv_transpose1d", "max_pool2d", "linear", "scaled_dot_product_attention", "group_norm"]
)
def test_pytorch_accepts_nearly_all_drawn_layers(name):
    ends = Counter(run(case.program, Adapter(torch)).end for case in layer_cases(name, 8))
    assert ends["done"] >= 0.8 * ends.total()


def test_drawn_convolutions_reach_many_channels_and_many_taps_at_a_bounded_cost():
    tensors = [[node for node in walk(case.program) if type(node) is Data] for case in layer_cases("conv2d", 300)]
    assert max(sum(data.numel for data in each) for each in tensors) <= 90_000
    weights = [each[1].shape for each in tensors]
    assert max(shape[1] for shape in weights) >= 1024
    assert max(min(shape[2:]) for shape in weights) >= 16


def test_a_constant_layout_repeats_one_element():
    data = relaid(Data.of([[1.0, 2.0], [3.0, 4.0]]), "constant")
    assert (data.strides, data.array().tolist()) == ((0, 0), [[1, 1], [1, 1]])


def test_windows_overlap_and_other_layouts_do_not():
    data = Data.of(np.arange(6).reshape(2, 3))
    assert windows(data).array().tolist() == [[0, 1, 2], [1, 2, 3]]
    laid = [data, *(relaid(data, layout) for layout in ("transposed", "stepped", "expanded")), windows(data)]
    assert list(map(overlaps, laid)) == [False, False, False, True, True]
