import io
import math

import pytest

import torchtwin as torch

VALUES = [0.0, -0.0, 1.0, 1.5, -2.0, 247.0, 248.0, 61439.0, 61440.0, math.inf, math.nan, -1e-30, 2.0**-127]
CODES = {
    torch.float8_e4m3fnuz: [0, 0, 64, 68, 200, 127, 128, 128, 128, 128, 128, 0, 0],
    torch.float8_e5m2fnuz: [0, 0, 64, 66, 196, 96, 96, 127, 128, 128, 128, 0, 0],
    torch.float8_e8m0fnu: [0, 0, 127, 128, 128, 135, 135, 143, 143, 255, 255, 27, 0],
}


@pytest.mark.parametrize("dtype", CODES)
def test_a_cast_rounds_and_overflows_as_the_format_says(dtype):
    assert torch.tensor(VALUES).to(dtype).view(torch.uint8).tolist() == CODES[dtype]


@pytest.mark.parametrize("dtype", [*CODES, torch.float8_e4m3fn, torch.float8_e5m2])
def test_every_finite_code_survives_float32_and_a_file(dtype):
    codes, file = torch.arange(256).byte(), io.BytesIO()
    torch.save(codes.view(dtype), file)
    values = torch.load(io.BytesIO(file.getvalue())).float()
    finite = values.isfinite()
    assert values[finite].to(dtype).view(torch.uint8).equal(codes[finite])
    assert (values[finite].min(), values[finite].max()) == (torch.finfo(dtype).min, torch.finfo(dtype).max)


@pytest.mark.parametrize(
    "dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
)
def test_every_code_is_classified_as_its_value_is(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    for op in (torch.isnan, torch.isinf, torch.isfinite):
        assert op(codes).equal(op(codes.float()))
    assert codes.isnan().any() and codes.abs().float().nan_to_num().equal(codes.float().abs().nan_to_num())
