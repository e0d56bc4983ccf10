"""Band-limited resampling, as a strided convolution with one windowed sinc for each output phase."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F

_KAISER_BETA = 14.769656459379492


def _lowest_terms(orig_freq: int, new_freq: int) -> tuple[int, int]:
    """How many samples go in and come out in one period of the two rates."""
    if min(orig_freq, new_freq) <= 0 or orig_freq % 1 or new_freq % 1:
        raise ValueError(f"resample: the rates must be positive whole numbers, but are {orig_freq} and {new_freq}")
    common = math.gcd(int(orig_freq), int(new_freq))
    return int(orig_freq) // common, int(new_freq) // common


def _sinc_kernel(
    inputs: int, outputs: int, zeros: int, rolloff: float, method: str, beta: float | None, dtype: torch.dtype | None
) -> Tensor:
    """Filters of shape (outputs, 1, taps), which reach `zeros` zero crossings to each side.

    Without a dtype they are worked out in float64 and rounded to float32.
    """
    if method not in ("sinc_interp_hann", "sinc_interp_kaiser"):
        raise ValueError(f"resample: the method must be sinc_interp_hann or sinc_interp_kaiser, but is {method!r}")
    if zeros <= 0:
        raise ValueError(f"resample: lowpass_filter_width must be positive, but is {zeros}")
    cutoff = rolloff * min(inputs, outputs)
    reach = math.ceil(zeros * inputs / cutoff)
    taps = torch.arange(-reach, inputs + reach, dtype=dtype or torch.float64) / inputs
    phases = torch.arange(outputs, dtype=dtype).view(-1, 1, 1) / outputs
    crossings = ((taps - phases) * cutoff).clamp(-zeros, zeros)
    if method == "sinc_interp_hann":
        taper = (crossings * math.pi / zeros / 2).cos().square()
    else:
        shape = torch.tensor(_KAISER_BETA if beta is None else float(beta))
        taper = (shape * (1 - (crossings / zeros).square()).sqrt()).i0() / shape.i0()
    return (crossings.sinc() * taper * (cutoff / inputs)).to(dtype or torch.float32)


def _require_samples(waveform: Tensor) -> None:
    if not waveform.is_floating_point():
        raise TypeError(f"resample: needs floating-point samples, but got {waveform.dtype}")


def _convolve(waveform: Tensor, kernel: Tensor, inputs: int) -> Tensor:
    (outputs, _, taps), length = kernel.shape, waveform.shape[-1]
    reach = (taps - inputs) // 2
    padded = F.pad(waveform.reshape(-1, 1, length), (reach, reach + inputs))
    interleaved = F.conv1d(padded, kernel, stride=inputs).transpose(1, 2).flatten(1)
    count = -(-length * outputs // inputs)
    return interleaved[:, :count].reshape(*waveform.shape[:-1], count)


def resample(
    waveform: Tensor,
    orig_freq: int,
    new_freq: int,
    lowpass_filter_width: int = 6,
    rolloff: float = 0.99,
    resampling_method: str = "sinc_interp_hann",
    beta: float | None = None,
) -> Tensor:
    """The waveform at another rate, without what lies above `rolloff` times the lower Nyquist frequency.

    `beta` shapes the Kaiser window. `transforms.Resample` keeps its filters between calls.
    """
    inputs, outputs = _lowest_terms(orig_freq, new_freq)
    if inputs == outputs:
        return waveform
    _require_samples(waveform)
    kernel = _sinc_kernel(inputs, outputs, lowpass_filter_width, rolloff, resampling_method, beta, waveform.dtype)
    return _convolve(waveform, kernel, inputs)
