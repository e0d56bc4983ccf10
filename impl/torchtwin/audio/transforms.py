"""Audio processing as modules, which keep their windows and filters as buffers."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor, nn

from . import functional
from .functional._resample import _convolve, _lowest_terms, _require_samples, _sinc_kernel
from .functional._spectra import _check_momentum

__all__ = [
    "MFCC",
    "AmplitudeToDB",
    "GriffinLim",
    "InverseMelScale",
    "InverseSpectrogram",
    "MelScale",
    "MelSpectrogram",
    "MuLawDecoding",
    "MuLawEncoding",
    "Resample",
    "Spectrogram",
]

_WindowFn = Callable[..., Tensor]
_Options = dict[str, Any] | None


class _Framed(nn.Module):
    """Cuts time into frames. By default the window spans `n_fft` samples, and frames overlap by half."""

    window: Tensor

    def __init__(
        self, n_fft: int, win_length: int | None, hop_length: int | None, window_fn: _WindowFn, wkwargs: _Options
    ) -> None:
        super().__init__()
        self.n_fft = n_fft
        self.win_length = n_fft if win_length is None else win_length
        self.hop_length = self.win_length // 2 if hop_length is None else hop_length
        self.register_buffer("window", window_fn(self.win_length, **(wkwargs or {})))

    def _framing(self) -> tuple[Tensor, int, int, int]:
        return self.window, self.n_fft, self.hop_length, self.win_length


class Spectrogram(_Framed):
    """`functional.spectrogram`."""

    def __init__(
        self,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window_fn: _WindowFn = torch.hann_window,
        power: float | None = 2.0,
        normalized: bool | str = False,
        wkwargs: _Options = None,
        center: bool = True,
        pad_mode: str = "reflect",
        onesided: bool = True,
        return_complex: bool | None = None,
    ) -> None:
        super().__init__(n_fft, win_length, hop_length, window_fn, wkwargs)
        if return_complex is not None:
            warnings.warn("Spectrogram: return_complex is obsolete; power=None gives a complex result", stacklevel=2)
        self.pad, self.power, self.normalized = pad, power, normalized
        self.center, self.pad_mode, self.onesided = center, pad_mode, onesided

    def forward(self, waveform: Tensor) -> Tensor:
        edges = self.center, self.pad_mode, self.onesided
        return functional.spectrogram(waveform, self.pad, *self._framing(), self.power, self.normalized, *edges)


class InverseSpectrogram(_Framed):
    """`functional.inverse_spectrogram`."""

    def __init__(
        self,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window_fn: _WindowFn = torch.hann_window,
        normalized: bool | str = False,
        wkwargs: _Options = None,
        center: bool = True,
        pad_mode: str = "reflect",
        onesided: bool = True,
    ) -> None:
        super().__init__(n_fft, win_length, hop_length, window_fn, wkwargs)
        self.pad, self.normalized = pad, normalized
        self.center, self.pad_mode, self.onesided = center, pad_mode, onesided

    def forward(self, spectrogram: Tensor, length: int | None = None) -> Tensor:
        edges = self.center, self.pad_mode, self.onesided
        return functional.inverse_spectrogram(spectrogram, length, self.pad, *self._framing(), self.normalized, *edges)


class GriffinLim(_Framed):
    """`functional.griffinlim`."""

    def __init__(
        self,
        n_fft: int = 400,
        n_iter: int = 32,
        win_length: int | None = None,
        hop_length: int | None = None,
        window_fn: _WindowFn = torch.hann_window,
        power: float = 2.0,
        wkwargs: _Options = None,
        momentum: float = 0.99,
        length: int | None = None,
        rand_init: bool = True,
    ) -> None:
        super().__init__(n_fft, win_length, hop_length, window_fn, wkwargs)
        _check_momentum(momentum)
        self.power, self.n_iter, self.momentum, self.length, self.rand_init = power, n_iter, momentum, length, rand_init

    def forward(self, specgram: Tensor) -> Tensor:
        search = self.n_iter, self.momentum, self.length, self.rand_init
        return functional.griffinlim(specgram, *self._framing(), self.power, *search)


class _MelBank(nn.Module):
    fb: Tensor

    def __init__(
        self,
        n_mels: int = 128,
        sample_rate: int = 16000,
        f_min: float = 0.0,
        f_max: float | None = None,
        n_stft: int = 201,
        norm: str | None = None,
        mel_scale: str = "htk",
    ) -> None:
        super().__init__()
        f_max = float(sample_rate // 2) if f_max is None else f_max
        if f_min > f_max:
            raise ValueError(f"{type(self).__name__}: f_min {f_min} lies above f_max {f_max}")
        self.n_stft, self.n_mels, self.sample_rate = n_stft, n_mels, sample_rate
        self.f_min, self.f_max, self.norm, self.mel_scale = f_min, f_max, norm, mel_scale
        self.register_buffer(
            "fb", functional.melscale_fbanks(n_stft, f_min, f_max, n_mels, sample_rate, norm, mel_scale)
        )


class MelScale(_MelBank):
    """Pools the `n_stft` bins of a spectrogram into `n_mels` bands."""

    def forward(self, specgram: Tensor) -> Tensor:
        return (specgram.mT @ self.fb).mT


class InverseMelScale(_MelBank):
    """The least-squares spectrogram for a mel spectrogram, with negative bins set to zero."""

    def __init__(
        self,
        n_stft: int,
        n_mels: int = 128,
        sample_rate: int = 16000,
        f_min: float = 0.0,
        f_max: float | None = None,
        norm: str | None = None,
        mel_scale: str = "htk",
        driver: str = "gels",
    ) -> None:
        super().__init__(n_mels, sample_rate, f_min, f_max or None, n_stft, norm, mel_scale)
        if driver not in ("gels", "gelsy", "gelsd", "gelss"):
            raise ValueError(f"InverseMelScale: driver must be gels, gelsy, gelsd or gelss, but is {driver!r}")
        self.driver = driver

    def forward(self, melspec: Tensor) -> Tensor:
        if melspec.shape[-2] != self.n_mels:
            raise ValueError(f"InverseMelScale: needs {self.n_mels} bands, but got shape {tuple(melspec.shape)}")
        # Every frame of every clip is a column of one problem, so the filters are factored once.
        bands = melspec.movedim(-2, 0)
        bins = torch.linalg.lstsq(self.fb.mT, bands.flatten(1), driver=self.driver).solution.relu()
        return bins.unflatten(1, bands.shape[1:]).movedim(0, -1).contiguous().mT


class MelSpectrogram(nn.Module):
    """`Spectrogram`, then `MelScale`."""

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        f_min: float = 0.0,
        f_max: float | None = None,
        pad: int = 0,
        n_mels: int = 128,
        window_fn: _WindowFn = torch.hann_window,
        power: float = 2.0,
        normalized: bool | str = False,
        wkwargs: _Options = None,
        center: bool = True,
        pad_mode: str = "reflect",
        onesided: bool | None = None,
        norm: str | None = None,
        mel_scale: str = "htk",
    ) -> None:
        super().__init__()
        if onesided is not None:
            warnings.warn("MelSpectrogram: onesided is obsolete; mel bands always pool one side", stacklevel=2)
        self.spectrogram = Spectrogram(
            n_fft, win_length, hop_length, pad, window_fn, power, normalized, wkwargs, center, pad_mode
        )
        self.mel_scale = MelScale(n_mels, sample_rate, f_min, f_max, n_fft // 2 + 1, norm, mel_scale)
        self.n_fft, self.win_length, self.hop_length = n_fft, self.spectrogram.win_length, self.spectrogram.hop_length
        self.sample_rate, self.n_mels, self.f_min, self.f_max = sample_rate, n_mels, f_min, f_max
        self.pad, self.power, self.normalized = pad, power, normalized

    def forward(self, waveform: Tensor) -> Tensor:
        return self.mel_scale(self.spectrogram(waveform))


class AmplitudeToDB(nn.Module):
    """Decibels relative to 1, from a spectrogram of "power" or of "magnitude"."""

    def __init__(self, stype: str = "power", top_db: float | None = None) -> None:
        super().__init__()
        if top_db is not None and top_db < 0:
            raise ValueError(f"AmplitudeToDB: top_db must not be negative, but is {top_db}")
        self.stype, self.top_db, self.multiplier = stype, top_db, 10.0 if stype == "power" else 20.0
        self.amin, self.ref_value, self.db_multiplier = 1e-10, 1.0, 0.0

    def forward(self, x: Tensor) -> Tensor:
        return functional.amplitude_to_DB(x, self.multiplier, self.amin, self.db_multiplier, self.top_db)


class MFCC(nn.Module):
    """Cepstral coefficients: the DCT of a mel spectrogram's decibels, or with `log_mels` its logarithm."""

    dct_mat: Tensor

    def __init__(
        self,
        sample_rate: int = 16000,
        n_mfcc: int = 40,
        dct_type: int = 2,
        norm: str | None = "ortho",
        log_mels: bool = False,
        melkwargs: _Options = None,
    ) -> None:
        super().__init__()
        if dct_type != 2:
            raise ValueError(f"MFCC: dct_type must be 2, but is {dct_type}")
        self.sample_rate, self.n_mfcc, self.dct_type = sample_rate, n_mfcc, dct_type
        self.norm, self.log_mels, self.top_db = norm, log_mels, 80.0
        self.amplitude_to_DB = AmplitudeToDB("power", self.top_db)
        self.MelSpectrogram = MelSpectrogram(sample_rate, **(melkwargs or {}))
        if n_mfcc > (n_mels := self.MelSpectrogram.n_mels):
            raise ValueError(f"MFCC: {n_mels} mel bands cannot give {n_mfcc} coefficients")
        self.register_buffer("dct_mat", functional.create_dct(n_mfcc, n_mels, norm))

    def forward(self, waveform: Tensor) -> Tensor:
        bands = self.MelSpectrogram(waveform)
        levels = (bands + 1e-6).log() if self.log_mels else self.amplitude_to_DB(bands)
        return (levels.mT @ self.dct_mat).mT


class Resample(nn.Module):
    """`functional.resample`, with the filters made once, in `dtype` or else float32."""

    kernel: Tensor

    def __init__(
        self,
        orig_freq: int = 16000,
        new_freq: int = 16000,
        resampling_method: str = "sinc_interp_hann",
        lowpass_filter_width: int = 6,
        rolloff: float = 0.99,
        beta: float | None = None,
        *,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        period = _lowest_terms(orig_freq, new_freq)
        self.orig_freq, self.new_freq, self.gcd = orig_freq, new_freq, math.gcd(int(orig_freq), int(new_freq))
        self.resampling_method, self.lowpass_filter_width = resampling_method, lowpass_filter_width
        self.rolloff, self.beta = rolloff, beta
        if orig_freq != new_freq:
            self.register_buffer(
                "kernel", _sinc_kernel(*period, lowpass_filter_width, rolloff, resampling_method, beta, dtype)
            )

    def forward(self, waveform: Tensor) -> Tensor:
        if self.orig_freq == self.new_freq:
            return waveform
        _require_samples(waveform)
        return _convolve(waveform, self.kernel, int(self.orig_freq) // self.gcd)


class _MuLaw(nn.Module):
    def __init__(self, quantization_channels: int = 256) -> None:
        super().__init__()
        self.quantization_channels = quantization_channels


class MuLawEncoding(_MuLaw):
    """`functional.mu_law_encoding`."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.mu_law_encoding(x, self.quantization_channels)


class MuLawDecoding(_MuLaw):
    """`functional.mu_law_decoding`."""

    def forward(self, x_mu: Tensor) -> Tensor:
        return functional.mu_law_decoding(x_mu, self.quantization_channels)
