"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

import warnings

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import op


def _framing(
    name: str, signal: Tensor, n_fft: int, hop: int | None, length: int | None, window: Tensor | None
) -> tuple[int, int, Tensor]:
    """The hop, the window's own length, and the window in the middle of `n_fft` points."""
    hop, length = n_fft // 4 if hop is None else hop, n_fft if length is None else length
    if hop < 1 or not 0 < length <= n_fft:
        raise RuntimeError(f"{name}: needs hop_length > 0 and 0 < win_length ≤ n_fft, got {hop}, {length} and {n_fft}")
    if window is None:
        warnings.warn(f"{name}: without a window, frames are cut square and their spectra leak", stacklevel=3)
        window = signal.new_ones(length, dtype=signal.dtype.to_real())
    if window.shape != (length,):
        raise RuntimeError(f"{name}: the window needs shape ({length},), got {tuple(window.shape)}")
    before = (n_fft - length) // 2
    return hop, length, torch.constant_pad_nd(window, (before, n_fft - length - before)) if length < n_fft else window


@op(method=True)
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectra of overlapping windowed frames, as (batch, frequency, frame)."""
    if input.dim() not in (1, 2) or not (input.is_floating_point() or input.is_complex()):
        raise RuntimeError(f"stft: needs a floating signal or a batch of them, got {input.dtype} {tuple(input.shape)}")
    is_plain = window is None and win_length in (None, n_fft)
    hop, length, window = _framing("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or window.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: a real signal needs return_complex to be given; True is the usual choice")
    if onesided and is_complex:
        raise RuntimeError("stft: the spectrum of a complex signal or window cannot be one-sided")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window is only for center=False")
    if center:
        input = torch.nn.functional.pad(input.unsqueeze(-2), (n_fft // 2, n_fft // 2), pad_mode).squeeze(-2)
    if input.size(-1) < n_fft:
        raise RuntimeError(f"stft: a signal of {input.size(-1)} points is shorter than n_fft={n_fft}")
    if align_to_window:
        before = (n_fft - length) // 2
        input = torch.constant_pad_nd(input, (before, n_fft - length - before))
    transform = torch.fft.fft if is_complex or onesided is False else torch.fft.rfft
    frames = input.unfold(-1, n_fft, hop)
    spectra = transform(frames if is_plain else frames * window, norm="ortho" if normalized else None).mT
    return torch.view_as_real(spectra) if return_complex is False else spectra


def _overlapped(frames: Tensor, hop: int) -> Tensor:
    """The sum of frames that start `hop` apart. Each is cut into hops, and like pieces of all are added at once."""
    *batch, count, size = frames.shape
    pieces = -(-size // hop)
    frames = torch.constant_pad_nd(frames, (0, pieces * hop - size)).unflatten(-1, (pieces, hop))
    total = frames.new_zeros(*batch, count + pieces - 1, hop)
    for place, piece in enumerate(frames.unbind(-2)):
        total[..., place : place + count, :] += piece
    return total.flatten(-2)[..., : size + hop * (count - 1)]


@op(method=True)
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to these spectra, by Griffin and Lim's weighted overlap and add."""
    if input.dim() not in (2, 3) or not input.is_complex() or input.numel() == 0:
        raise RuntimeError(f"istft: needs complex (batch, frequency, frame), got {input.dtype} {tuple(input.shape)}")
    hop, window_length, window = _framing("istft", input, n_fft, hop_length, win_length, window)
    onesided = input.size(-2) != n_fft if onesided is None else onesided
    bins = n_fft // 2 + 1 if onesided else n_fft
    if input.size(-2) != bins or hop > window_length:
        got = f"{input.size(-2)} and {hop}"
        raise RuntimeError(f"istft: needs {bins} frequencies and a hop of at most {window_length}, got {got}")
    if onesided if return_complex else window.is_complex():
        raise RuntimeError("istft: a complex result needs both sides of the spectrum, and a complex window needs one")
    transform = torch.fft.ifft if return_complex else torch.fft.irfft
    frames = transform(input.mT, n_fft, norm="ortho" if normalized else None) * window
    start = n_fft // 2 if center else 0
    kept = slice(start, start + length if length is not None else -start or None)
    signal = _overlapped(frames, hop)[..., kept]
    envelope = _overlapped((window * window).expand(input.size(-1), n_fft), hop)[kept]
    if not envelope.is_meta and envelope.abs().min() < 1e-11:
        raise RuntimeError("istft: the windows leave a point uncovered, so the signal cannot be recovered")
    signal = signal / envelope
    if length is None or length <= signal.size(-1):
        return signal
    warnings.warn(f"istft: the frames cover {signal.size(-1)} points; the rest of {length} are zeros", stacklevel=2)
    return torch.constant_pad_nd(signal, (0, length - signal.size(-1)))
