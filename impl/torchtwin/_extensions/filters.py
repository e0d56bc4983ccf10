"""The loops of torchaudio's recursive filters."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor

from .defining import op


@op("_torchaudio::cuda_version")
def cuda_version() -> None:
    return None


@op("torchaudio::_lfilter_core_loop", mutates=("padded_output_waveform",))
def _lfilter_core_loop(input_signal_windows: Tensor, a_coeff_flipped: Tensor, padded_output_waveform: Tensor) -> Tensor:
    """Signals are batch × channels × time. Each channel has its coefficients, of which the last is the leading 1."""
    order = a_coeff_flipped.size(1) - 1
    feedback = a_coeff_flipped[:, :order].repeat(len(input_signal_windows), 1)
    earlier = padded_output_waveform[..., :order].flatten(0, 1)
    filtered = torch._recursive_filter(input_signal_windows.flatten(0, 1), feedback, earlier)
    padded_output_waveform[..., order:] = filtered.view_as(input_signal_windows)
    return padded_output_waveform


@op("torchaudio::_overdrive_core_loop", mutates=("last_in", "last_out", "output_waveform"))
def _overdrive_core_loop(
    waveform: Tensor, temp: Tensor, last_in: Tensor, last_out: Tensor, output_waveform: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Takes the constant part out of the distorted signal `temp`, and mixes it with the clean one."""
    earlier = last_out[:, None]
    blocked = torch._recursive_filter(temp.diff(prepend=last_in[:, None]), torch.full_like(earlier, -0.995), earlier)
    if waveform.size(1):
        last_in.copy_(temp[:, -1])
        last_out.copy_(blocked[:, -1])
    return last_in, last_out, output_waveform.copy_(waveform * 0.5 + blocked * 0.75)
