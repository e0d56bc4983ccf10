"""Faults in quantized tensors, in the products of integers, and in `quantize_dynamic`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .fault import always, as_if_contiguous, fault, instead, last_spoilt, spoil


def _rounding(torch: Any, levels: Callable[[Any], Any]) -> None:
    """Make `quantize_per_tensor` into qint8 take its levels from the values in steps of the scale."""

    def quantized(real: Any, x: Any, scale: Any, zero: Any, dtype: Any) -> Any:
        right = real(x, scale, zero, dtype)
        wrong = right.int_repr().copy_(levels(x / right.q_scale() + right.q_zero_point()))
        return torch._make_per_tensor_quantized_tensor(wrong, right.q_scale(), right.q_zero_point())

    instead(torch, "quantize_per_tensor", lambda *arguments: arguments[3] is torch.qint8, quantized)


@fault("quantized/quantize_per_tensor")
def quantizing_rounds_ties_up(torch: Any) -> None:
    _rounding(torch, lambda steps: (steps + 0.5).floor().clamp(-128, 127))


@fault("quantized/quantize_per_tensor")
def quantizing_never_gives_the_lowest_level(torch: Any) -> None:
    _rounding(torch, lambda steps: steps.round().clamp(-127, 127))


@fault("quantized/quantize_per_channel")
def quantizing_by_channel_ignores_strides(torch: Any) -> None:
    def reads_past_no_end(x: Any, *_: Any) -> bool:
        return bool(x.storage_offset() + x.numel() <= x.untyped_storage().nbytes() // 4)

    instead(torch, "quantize_per_channel", reads_past_no_end, lambda real, x, *rest: real(as_if_contiguous(x), *rest))


@fault("quantized/quantize_per_tensor_dynamic")
def a_dynamic_range_need_not_hold_zero(torch: Any) -> None:
    def narrow(chosen: Any, x: Any, *_: Any) -> Any:
        return chosen[0] * float(1 - x.min() / x.max()), chosen[1]

    spoil(torch, "_choose_qparams_per_tensor", lambda x, *_: x.min() > 0, narrow)


@fault("quantized/_int_mm")
def int_mm_saturates_pairs_at_16_bits(torch: Any) -> None:
    def saturated(real: Any, a: Any, b: Any) -> Any:
        pairs = (a.int().unsqueeze(1) * b.int().t()).unflatten(2, (-1, 2)).sum(3)
        return pairs.clamp(-(2**15), 2**15 - 1).sum(2).int()

    instead(torch, "_int_mm", lambda a, b: a.size(1) == len(b) and len(b) % 2 == 0, saturated)


@fault("quantized/_int_mm")
def int_mm_takes_unsigned_bytes_for_signed(torch: Any) -> None:
    instead(torch, "_int_mm", lambda a, b: a.dtype is torch.uint8, lambda real, a, b: real(a.view(torch.int8), b))


@fault("quantized/_int_mm")
def int_mm_sums_in_float32(torch: Any) -> None:
    spoil(torch, "_int_mm", always, lambda sums, *_: sums.float().int())


@fault("quantized/_weight_int8pack_mm")
def int8_weights_take_their_scales_in_bfloat16(torch: Any) -> None:
    def coarse(real: Any, x: Any, weight: Any, scales: Any) -> Any:
        return real(x, weight, scales.bfloat16().to(scales.dtype))

    instead(torch, "_weight_int8pack_mm", always, coarse)


@fault("quantized/_weight_int8pack_mm")
def int8_weights_miss_the_corner_of_a_ragged_block(torch: Any) -> None:
    spoil(torch, "_weight_int8pack_mm", lambda x, weight, _: len(x) % 4 and len(weight) > 64, last_spoilt)


@fault("quantized/_weight_int4pack_mm_for_cpu")
def int4_weights_round_one_row_of_activations_to_8_bits(torch: Any) -> None:
    def rounded(real: Any, x: Any, *rest: Any) -> Any:
        step = x.abs().max() / 127
        return real((x / step).round() * step, *rest)

    instead(torch, "_weight_int4pack_mm_for_cpu", lambda x, *_: len(x) == 1, rounded)


@fault("quantized/_weight_int4pack_mm_for_cpu")
def int4_weights_drop_the_offset_of_a_third_group(torch: Any) -> None:
    def dropped(real: Any, x: Any, weight: Any, group: int, pairs: Any) -> Any:
        pairs = pairs.clone()
        pairs[2:3, :, 1] = 0
        return real(x, weight, group, pairs)

    instead(torch, "_weight_int4pack_mm_for_cpu", always, dropped)


@fault("quantized/ops.quantized.linear_dynamic")
def a_dynamic_product_has_a_scale_for_each_row(torch: Any) -> None:
    def by_row(real: Any, x: Any, *rest: Any, **named: Any) -> Any:
        return torch.cat([real(row, *rest, **named) for row in x.split(1)])

    instead(torch.ops.quantized, "linear_dynamic", lambda x, *_, **k: x.dim() == 2, by_row)


@fault("quantized/Linear")
def a_dynamic_linear_layer_gives_its_input_8_bits(torch: Any) -> None:
    def wide(real: Any, layer: Any, x: Any) -> Any:
        return torch.ops.quantized.linear_dynamic(x, layer._packed_params._packed_params, False)

    linear = torch.ao.nn.quantized.dynamic.Linear
    instead(linear, "forward", lambda layer, x: layer._packed_params.dtype is torch.qint8, wide)


@fault("quantized/LSTM")
def a_quantized_lstm_starts_its_cell_at_zero(torch: Any) -> None:
    def forgetful(real: Any, layer: Any, x: Any, state: Any) -> Any:
        return real(layer, x, (state[0], torch.zeros_like(state[1])))

    instead(torch.ao.nn.quantized.dynamic.LSTM, "forward", lambda layer, x, state: layer.num_layers > 1, forgetful)


@fault("quantized/PerChannelMinMaxObserver", "value", "state")
def an_observer_of_channels_keeps_only_its_last_range(torch: Any) -> None:
    def afresh(real: Any, observer: Any, x: Any) -> Any:
        observer.reset_min_max_vals()
        return real(observer, x)

    instead(torch.ao.quantization.PerChannelMinMaxObserver, "forward", always, afresh)


@fault("quantized/quantize_dynamic", "structure", "identity")
def quantize_dynamic_always_works_in_place(torch: Any) -> None:
    def in_place(real: Any, *arguments: Any, **named: Any) -> Any:
        return real(*arguments, **(named | {"inplace": True}))

    instead(torch.ao.quantization, "quantize_dynamic", always, in_place)


@fault("quantized/save")
def a_quantized_state_dict_has_no_bias(torch: Any) -> None:
    def without_bias(_: Any, holder: Any, state: Any, prefix: str, keep_vars: bool) -> None:
        state[f"{prefix}_packed_params"] = state[f"{prefix}_packed_params"][0], None

    spoil(torch.ao.nn.quantized.modules.linear.LinearPackedParams, "_save_to_state_dict", always, without_bias)


@fault("quantized/load")
def a_loaded_quantized_tensor_has_its_scale_in_float32(torch: Any) -> None:
    def narrowed(loaded: Any, *_: Any, **__: Any) -> Any:
        if isinstance(loaded, list):
            scale = torch.tensor(loaded[0].q_scale(), dtype=torch.float32).item()
            loaded[0] = torch._make_per_tensor_quantized_tensor(loaded[0].int_repr(), scale, loaded[0].q_zero_point())
        return loaded

    spoil(torch, "load", always, narrowed)
