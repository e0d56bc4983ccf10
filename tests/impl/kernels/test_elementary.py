import math

import numpy as np
import pytest

import torchtwin as torch

FUNCTIONS = {name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh")}
FUNCTIONS["erf"] = np.vectorize(math.erf)
SPECIAL = [0.0, -0.0, 1, -1, math.inf, -math.inf, math.nan, 1e-44, -1e-44, 5e-324, 88.7, -103.9, 709.7, -745]


def arguments(dtype):
    random = np.random.default_rng(0)
    any_bits = np.frombuffer(random.bytes(40_000), dtype)
    scaled = [random.standard_normal(4000) * scale for scale in (0.3, 1, 4, 60, 500, 1e4)]
    return np.concatenate([any_bits, np.concatenate([*scaled, np.arange(3000) * np.pi / 2, SPECIAL]).astype(dtype)])


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 2), (np.float64, 3)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_is_accurate_to_the_last_places(name, dtype, ulps):
    x = arguments(dtype)
    result = getattr(torch, name)(torch.from_numpy(x)).numpy()
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](x.astype(np.longdouble))
        rounded = exact.astype(dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(result[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(result[finite]), np.signbit(rounded[finite]))
    assert (abs(result[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))).max() <= ulps


@pytest.mark.parametrize("name", [*FUNCTIONS, "sigmoid", "rsqrt"])
def test_result_does_not_depend_on_position(name):
    x = torch.from_numpy(np.random.default_rng(1).permutation(arguments(np.float32))[:70])
    function = getattr(torch, name)
    np.testing.assert_array_equal(function(x).numpy(), [function(x[i : i + 1]).item() for i in range(70)])


def test_float16_conversion_rounds_to_even():
    halves = np.arange(65535, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        ties = np.concatenate([(wide[1:] + wide[:-1]) / 2, np.float32([65519, 65520, 1e30, 1e-30])])
        np.testing.assert_array_equal(torch.from_numpy(halves).float().numpy(), wide)
        np.testing.assert_array_equal(torch.from_numpy(ties).half().numpy(), ties.astype(np.float16))
