"""The `audio` suite: torchaudio's spectrograms, mel features, decibels and resampling."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ...builder import Builder, Sym, torch
from ...program import Lib, Rule
from ...suite import Case, Context
from ..api import tours
from .media_tours import AUDIO
from .uses import Draw, Use, case, require

PACKAGES = ("torchaudio",)

A: Any = Sym(Lib("", "torchaudio"))
F, T = A.functional, A.transforms
_N_FFT, _BINS = 32, 17


def _wave(d: Draw) -> Any:
    return d.uniform(-1, 1, d.between(90, 140))


def _powers(d: Draw, bins: int = _BINS) -> Any:
    return d.uniform(0.01, 4, bins, 9)


def _spectra(d: Draw) -> Any:
    return torch.complex(d.uniform(-2, 2, _BINS, 9), d.uniform(-2, 2, _BINS, 9))


def _framing(d: Draw) -> dict[str, Any]:
    return d.some(win_length=[24, 31], hop_length=[5, 8], window_fn=[torch.hamming_window])


def _scaling(d: Draw) -> dict[str, Any]:
    return d.some(pad=[3], normalized=[True, "window", "frame_length"])


def _frames(d: Draw) -> list[Any]:
    """The window, n_fft, hop_length and win_length of the functional forms."""
    length = d.pick(24, _N_FFT)
    return [torch.hann_window(length, dtype=getattr(torch, d.variant)), _N_FFT, d.pick(5, 8), length]


def _mel(d: Draw) -> dict[str, Any]:
    return d.some(f_min=[60.0], f_max=[6000.0], norm=["slaney"], mel_scale=["slaney"])


def _rates(d: Draw) -> tuple[int, int]:
    return d.pick((3, 2), (2, 3), (5, 5), (8000, 11025), (44100, 16000))


def _filter(d: Draw) -> dict[str, Any]:
    return d.some(resampling_method=["sinc_interp_kaiser"], lowpass_filter_width=[4, 16], rolloff=[0.9], beta=[8.0])


def _run(d: Draw, module: Any, *inputs: Any) -> Any:
    return module.to(getattr(torch, d.variant))(*inputs)


def _spectrogram(d: Draw) -> Any:
    options = d.some(power=[1.0, None], center=[False], pad_mode=["constant"], onesided=[False])
    return _run(d, T.Spectrogram(_N_FFT, **_framing(d), **_scaling(d), **options), _wave(d))


def _griffin_lim(d: Draw) -> Any:
    options = d.some(power=[1.0], momentum=[0.0, 0.5], rand_init=[False])
    return _run(d, T.GriffinLim(_N_FFT, d.between(1, 3), **_framing(d), **options), _powers(d))


def _mfcc(d: Draw) -> Any:
    options = d.some(norm=[None], log_mels=[True])
    return _run(d, T.MFCC(n_mfcc=4, melkwargs={"n_fft": _N_FFT, "n_mels": 5, **_mel(d)}, **options), _wave(d))


#: `lifetimes` repeats these too.
USES: dict[str, Use] = {
    "functional.spectrogram": lambda d: F.spectrogram(
        _wave(d), d.pick(0, 3), *_frames(d), d.pick(None, 1.0, 2.0), d.pick(True, False, "frame_length")
    ),
    "functional.inverse_spectrogram": lambda d: F.inverse_spectrogram(
        _spectra(d), d.pick(None, 30), d.pick(0, 3), *_frames(d), d.pick(True, False, "frame_length")
    ),
    "functional.griffinlim": lambda d: F.griffinlim(
        _powers(d), *_frames(d), d.pick(1.0, 2.0), 2, d.pick(0.0, 0.9), None, d.pick(True, False)
    ),
    "functional.resample": lambda d: F.resample(_wave(d), *_rates(d), **_filter(d)),
    "functional.melscale_fbanks": lambda d: F.melscale_fbanks(
        d.between(30, 90),
        d.pick(0.0, 80.0),
        7000.0,
        d.between(3, 9),
        16000,
        d.pick(None, "slaney"),
        d.pick("htk", "slaney"),
    ),
    "functional.linear_fbanks": lambda d: F.linear_fbanks(d.between(20, 40), 10.0, 3000.0, d.between(3, 9), 8000),
    "functional.create_dct": lambda d: F.create_dct(d.between(2, 6), d.between(6, 12), d.pick(None, "ortho")),
    "functional.amplitude_to_DB": lambda d: F.amplitude_to_DB(
        _powers(d), d.pick(10.0, 20.0), d.pick(1e-10, 0.5), 0.3, d.pick(None, 12.0)
    ),
    "functional.DB_to_amplitude": lambda d: F.DB_to_amplitude(
        d.uniform(-30, 10, 7), d.pick(1.0, 2.0), d.pick(0.5, 1.0)
    ),
    "transforms.Spectrogram": _spectrogram,
    "transforms.InverseSpectrogram": lambda d: _run(
        d, T.InverseSpectrogram(_N_FFT, **_framing(d), **_scaling(d)), _spectra(d), d.pick(None, 30)
    ),
    "transforms.GriffinLim": _griffin_lim,
    "transforms.Resample": lambda d: _run(d, T.Resample(*_rates(d), **_filter(d)), _wave(d)),
    "transforms.MelScale": lambda d: _run(d, T.MelScale(5, n_stft=_BINS, **_mel(d)), _powers(d)),
    # Not gelsy: PyTorch gives a filter bank another rank from one call to the next.
    "transforms.InverseMelScale": lambda d: _run(
        d, T.InverseMelScale(_BINS, 4, **_mel(d), **d.some(driver=["gelss", "gelsd"])), _powers(d, 4)
    ),
    "transforms.MelSpectrogram": lambda d: _run(
        d, T.MelSpectrogram(n_fft=_N_FFT, n_mels=5, **_framing(d), **_mel(d), **d.some(power=[1.0])), _wave(d)
    ),
    "transforms.MFCC": _mfcc,
    "transforms.AmplitudeToDB": lambda d: T.AmplitudeToDB(d.pick("power", "magnitude"), d.pick(None, 12.0))(_powers(d)),
    "transforms.MuLawEncoding": lambda d: T.MuLawEncoding(d.pick(16, 256))(_wave(d)),
    "transforms.MuLawDecoding": lambda d: T.MuLawDecoding()(d.tensor(d.rng.integers(256, size=20))),
}
_REFUSED: dict[str, Use] = {
    "functional.resample": lambda d: F.resample(_wave(d), 0, 1),
    "transforms.Spectrogram": lambda d: T.Spectrogram(_N_FFT, normalized="other")(_wave(d)),
    "transforms.GriffinLim": lambda d: T.GriffinLim(momentum=1.0),
    "transforms.MFCC": lambda d: T.MFCC(n_mfcc=200),
}


def ids(context: Context) -> Iterable[str]:
    require(*PACKAGES)
    return [f"audio/{name}/{dtype}" for name in USES for dtype in ("float32", "float64")] + tours.ids(
        "audio", AUDIO, context
    )


def cases(id: str, context: Context) -> Iterator[Case]:
    if id.partition("/")[2] in AUDIO:
        yield from tours.cases(id, AUDIO, context)
        return
    _, name, dtype = id.split("/")
    rng, rule = context.rng(id), Rule("solver")
    for turn in range(context.by_depth(3, 10, 80)):
        draw = Draw(Builder(), rng, dtype, ((), (2,), (2, 2))[turn % 3])
        # Windows and filter banks are made in the default dtype.
        if dtype == "float64":
            draw.b.do(torch.set_default_dtype(torch.float64))
        seeded = "griffinlim" in name.lower()
        # The phase of a faint bin magnifies rounding, and a seeded case has no rerun in higher precision to tell.
        smooth = turn % 2 == 1 and "Encoding" not in name and (dtype == "float64" or not seeded)
        yield case(USES[name], draw, "options", rule=rule, seeded=seeded, differentiated=smooth)
    if name in _REFUSED:
        yield case(_REFUSED[name], Draw(Builder(), rng, dtype), "bad_argument", rule=rule, expect="refused")
