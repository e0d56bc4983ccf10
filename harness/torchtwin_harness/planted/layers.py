"""Faults in layers and in the module system."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

from .fault import always, fault, instead, spoil


def _with_setting(layer_class: Any, name: str, value: Callable[[Any], Any]) -> None:
    """Make forward see `value(layer)` in place of one of the layer's settings."""

    def wrong(real: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
        before = getattr(layer, name)
        setattr(layer, name, value(layer))
        try:
            return real(layer, *args, **kwargs)
        finally:
            setattr(layer, name, before)

    instead(layer_class, "forward", always, wrong)


@fault("modules/nn.Linear/seeded", "random")
def linear_draws_its_bias_first(torch: Any) -> None:
    def wrong(real: Any, layer: Any) -> None:
        bound = 1 / math.sqrt(layer.in_features)
        for parameter in (layer.bias, layer.weight):
            torch.nn.init.uniform_(parameter, -bound, bound)

    instead(torch.nn.Linear, "reset_parameters", lambda layer: layer.bias is not None, wrong)


@fault("modules/nn.ConvTranspose2d/seeded", "random")
def transposed_convolution_takes_the_other_fan(torch: Any) -> None:
    def wrong(real: Any, layer: Any) -> None:
        bound = 1 / math.sqrt(layer.weight[:, 0].numel())
        for parameter in layer.parameters():
            torch.nn.init.uniform_(parameter, -bound, bound)

    instead(torch.nn.ConvTranspose2d, "reset_parameters", always, wrong)


@fault("modules/nn.Embedding/seeded", "random")
def padding_row_starts_at_random(torch: Any) -> None:
    instead(torch.nn.Embedding, "reset_parameters", always, lambda real, layer: torch.nn.init.normal_(layer.weight))


@fault("modules/nn.BatchNorm1d")
def batch_norm_layer_stores_the_biased_variance(torch: Any) -> None:
    def wrong(real: Any, x: Any, mean: Any, variance: Any, *rest: Any) -> Any:
        output = real(x, mean, variance, *rest)
        rows = x.detach().transpose(0, 1).flatten(1)
        variance.data -= rest[3] * (rows.var(1) - rows.var(1, correction=0))
        return output

    instead(torch.nn.functional, "batch_norm", lambda x, mean, _, *rest: len(x) and rest[2] and mean.dim(), wrong)


@fault("modules/nn.BatchNorm2d")
def batch_norm_has_no_cumulative_average(torch: Any) -> None:
    _with_setting(torch.nn.BatchNorm2d, "momentum", lambda layer: 0.1 if layer.momentum is None else layer.momentum)


@fault("modules/nn.BatchNorm3d")
def batch_norm_counts_batches_in_evaluation(torch: Any) -> None:
    def counted(output: Any, layer: Any, x: Any) -> Any:
        layer.num_batches_tracked += 1
        return output

    spoil(torch.nn.BatchNorm3d, "forward", lambda layer, x: layer.track_running_stats and not layer.training, counted)


@fault("modules/nn.RMSNorm/float32")
def rms_norm_layer_defaults_to_an_eps_of_a_millionth(torch: Any) -> None:
    _with_setting(torch.nn.RMSNorm, "eps", lambda layer: 1e-6 if layer.eps is None else layer.eps)


@fault("modules/nn.LSTM")
def lstm_drops_out_in_evaluation(torch: Any) -> None:
    _with_setting(torch.nn.LSTM, "training", lambda layer: True)


@fault("modules/nn.GRU")
def gru_returns_packed_states_in_sorted_order(torch: Any) -> None:
    instead(torch.nn.GRU, "permute_hidden", always, lambda real, layer, state, order: state)


@fault("modules/nn.MultiheadAttention", "value", "shape")
def attention_ignores_add_zero_attn(torch: Any) -> None:
    _with_setting(torch.nn.MultiheadAttention, "add_zero_attn", lambda layer: False)


@fault("modules/nn.Conv1d")
def circular_padding_reflects(torch: Any) -> None:
    _with_setting(torch.nn.Conv1d, "padding_mode", lambda layer: layer.padding_mode.replace("circular", "reflect"))


@fault("modules/nn.TransformerEncoderLayer")
def encoder_layer_always_normalises_last(torch: Any) -> None:
    _with_setting(torch.nn.TransformerEncoderLayer, "norm_first", lambda layer: False)


@fault("modules/nn.Module", "identity")
def conversion_unties_weights(torch: Any) -> None:
    torch.__future__.set_overwrite_module_params_on_conversion(True)


@fault("modules/nn.Module", "alias")
def state_dict_copies(torch: Any) -> None:
    spoil(torch.nn.Module, "state_dict", lambda module, **options: not options, lambda state, _: copy.deepcopy(state))


@fault("modules/nn.Module", "value", "structure")
def every_buffer_persists(torch: Any) -> None:
    instead(torch.nn.Module, "register_buffer", always, lambda real, module, name, x, *_, **__: real(module, name, x))


@fault("modules/nn.Module")
def hooks_are_never_prepended(torch: Any) -> None:
    def wrong(real: Any, module: Any, hook: Any, **options: Any) -> Any:
        return real(module, hook, **{**options, "prepend": False})

    instead(torch.nn.Module, "register_forward_pre_hook", always, wrong)


@fault("modules/nn.utils.clip_grad", "gradient")
def clipping_treats_each_gradient_alone(torch: Any) -> None:
    def wrong(real: Any, parameters: Any, *args: Any, **kwargs: Any) -> Any:
        total = real(parameters, math.inf, *args[1:], **kwargs)
        for parameter in parameters:
            real(parameter, *args)
        return total

    instead(torch.nn.utils, "clip_grad_norm_", always, wrong)


@fault("training/cnn")
def dropout_draws_another_stream(torch: Any) -> None:
    def wrong(real: Any, layer: Any, x: Any) -> Any:
        return x * (torch.rand_like(x) >= layer.p) / (1 - layer.p)

    instead(torch.nn.Dropout, "forward", lambda layer, x: layer.training, wrong)
