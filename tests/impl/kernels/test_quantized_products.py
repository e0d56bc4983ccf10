import numpy as np
import pytest

import torchtwin as torch

RANDOM = np.random.default_rng(0)
ROWS = [1, 2, 3, 4, 5, 8, 9, 70]


def integers(low, high, *shape, dtype=np.int8):
    return RANDOM.integers(low, high, shape).astype(dtype)


def assert_sums_close(actual, x, weight):
    x = x.numpy().astype(np.float64)
    assert np.all(np.abs(actual - x @ weight.T) <= 1e-6 * (np.abs(x) @ np.abs(weight.T)))


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (1, 700, 130), (7, 67, 65), (8, 3, 17), (200, 130, 70), (2, 0, 3)]
)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_int_mm_is_exact_in_either_layout(m, k, n, dtype, on_any_threads):
    a, b = integers(-128, 256, m, k, dtype=dtype), integers(-128, 128, k, n)
    layouts = [torch.from_numpy(array) for array in (b, np.asfortranarray(b), np.repeat(b, 2, 1)[:, ::2])]
    for result in on_any_threads(lambda: [torch._int_mm(torch.from_numpy(a), right) for right in layouts]):
        np.testing.assert_array_equal(result, a.astype(np.int64) @ b)


@pytest.mark.parametrize(("left", "right"), [(127, 127), (127, -128), (-128, -128)])
def test_int_mm_does_not_saturate(left, right):
    a, b = torch.full((5, 4001), left, dtype=torch.int8), torch.full((4001, 3), right, dtype=torch.int8)
    assert torch._int_mm(a, b).unique().tolist() == [4001 * left * right]


@pytest.mark.parametrize("m", [*ROWS, 200])
@pytest.mark.parametrize("reduce_range", [False, True])
def test_dynamic_linear_is_the_product_of_the_rounded_operands(m, reduce_range, normal, on_any_threads):
    x, bias, scales = normal(m, 203), normal(150), normal(150).abs() / 100
    levels, zeros = torch.from_numpy(integers(-128, 128, 150, 203)), torch.from_numpy(integers(-9, 9, 150))
    weight = torch._make_per_channel_quantized_tensor(levels, scales, zeros * (m % 2), 0)
    packed = torch.ops.quantized.linear_prepack(weight, bias)
    [result] = on_any_threads(lambda: [torch.ops.quantized.linear_dynamic(x, packed, reduce_range)])
    rounded = torch.quantize_per_tensor_dynamic(x, torch.quint8, reduce_range).dequantize()
    assert_sums_close(result - bias.numpy(), rounded, weight.dequantize().double().numpy())


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 40_000, -1])
def test_dynamic_linear_never_hides_an_input_that_is_not_finite(value, place, normal):
    x = normal(1001, 67)
    x.view(-1)[place] = value
    packed = torch.ops.quantized.linear_prepack(torch.quantize_per_tensor(normal(3, 67), 0.1, 0, torch.qint8))
    assert torch.ops.quantized.linear_dynamic(x, packed).isnan().all()


@pytest.mark.parametrize("m", ROWS)
@pytest.mark.parametrize(("n", "k"), [(3, 5), (133, 650)])
def test_int8_and_float16_weights(m, n, k, normal, on_any_threads):
    x, levels, scales, halves = normal(m, k), integers(-128, 128, n, k), normal(n), normal(n, k).half().float()
    packed = torch.ops.quantized.linear_prepack_fp16(halves)
    of_int8, of_float16 = on_any_threads(
        lambda: [
            torch._weight_int8pack_mm(x, torch.from_numpy(levels), scales),
            torch.ops.quantized.linear_dynamic_fp16(x, packed),
        ]
    )
    assert_sums_close(of_int8, x, levels * scales.double().numpy()[:, None])
    assert_sums_close(of_float16, x, halves.double().numpy())


def int4_weight(n, k, group, pairs):
    levels = integers(0, 16, n, k, dtype=np.int32)
    scales, zeros = pairs.double().numpy().repeat(group, 0).T
    return torch._convert_weight_to_int4pack_for_cpu(torch.from_numpy(levels), 1), (levels - 8) * scales + zeros


@pytest.mark.parametrize("m", ROWS)
@pytest.mark.parametrize(("n", "k", "group"), [(16, 32, 32), (176, 672, 32), (64, 768, 256)])
def test_int4_weights(m, n, k, group, normal, on_any_threads):
    x, pairs = normal(m, k), normal(k // group, n, 2).bfloat16()
    packed, weight = int4_weight(n, k, group, pairs)
    results = on_any_threads(
        lambda: [
            torch._weight_int4pack_mm_for_cpu(x, packed, group, pairs.float()),
            torch._int4_linear(x, packed, group, pairs, None, n - 3),
        ]
    )
    assert_sums_close(results[0], x, weight)
    np.testing.assert_array_equal(results[1], results[0][:, :-3])


@pytest.mark.parametrize("value", [np.inf, 1e37])
def test_int4_weights_keep_huge_inputs_apart(value, normal):
    x, pairs = normal(1, 64), normal(2, 64, 2) / 10
    x[0, 5] = value
    packed, weight = int4_weight(64, 64, 32, pairs)
    result = torch._weight_int4pack_mm_for_cpu(x, packed, 32, pairs)
    np.testing.assert_allclose(result[0].numpy(), value * weight[:, 5], rtol=1e-4)


def test_int4_layout_is_pytorchs_for_avx512():
    levels = torch.zeros(80, 4, dtype=torch.int32)
    levels[[0, 33, 64, 67], 1] = torch.tensor([1, 2, 3, 4], dtype=torch.int32)
    packed = torch._convert_weight_to_int4pack_for_cpu(levels, 1).flatten().tolist()
    assert {place: byte for place, byte in enumerate(packed) if byte} == {32: 1, 33: 32, 136: 3, 137: 64}
