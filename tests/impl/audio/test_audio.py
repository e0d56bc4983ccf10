import math

import pytest

import torchtwin as torch
from torchtwin.audio import functional as F
from torchtwin.audio import transforms as T


def tone(hz, rate=8000, seconds=0.1):
    return (torch.arange(round(rate * seconds), dtype=torch.float64) * (2 * math.pi * hz / rate)).sin().float()


def test_a_tone_fills_its_bin():
    # A Hann window of 64 sums to 32, and a sine puts half of that on each side of the spectrum.
    frame = T.Spectrogram(64, power=1.0)(tone(1000))[:, 5]
    assert frame[6:11].tolist() == pytest.approx([0, 8, 16, 8, 0], abs=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"pad": 3, "normalized": True}, {"normalized": "frame_length", "win_length": 48}]
)
def test_a_complex_spectrogram_inverts(options):
    waves = torch.stack([tone(440), tone(1234)]).view(2, 1, -1)
    spectra = T.Spectrogram(64, power=None, **options)(waves)
    assert torch.allclose(T.InverseSpectrogram(64, **options)(spectra, 800), waves, atol=1e-4)


def test_griffin_lim_approaches_the_given_magnitudes():
    analyse = T.Spectrogram(64, power=1.0)
    target = analyse(tone(440))
    torch.manual_seed(0)
    rough, fine = ((analyse(T.GriffinLim(64, n, power=1.0)(target)) - target).square().sum() for n in (0, 32))
    assert fine < rough / 10


@pytest.mark.parametrize("method", ["sinc_interp_hann", "sinc_interp_kaiser"])
@pytest.mark.parametrize("rate", [6000, 11020])
def test_resampling_keeps_a_tone(rate, method):
    result = T.Resample(8000, rate, method)(tone(440))
    assert torch.allclose(result[20:-20], tone(440, rate)[20:-20], atol=2e-3)
    assert torch.allclose(result, F.resample(tone(440), 8000, rate, resampling_method=method), atol=1e-4)


def test_resampling_removes_what_would_alias():
    assert F.resample(tone(3500), 8000, 4000)[20:-20].abs().max() < 0.01


def test_filter_banks_are_torchaudios():
    assert F.melscale_fbanks(9, 0, 4000, 3, 8000).sum(0).tolist() == pytest.approx(
        [1.05915, 1.79039, 2.83563], rel=1e-4
    )
    slaney = F.melscale_fbanks(9, 0, 4000, 3, 8000, "slaney", "slaney")
    assert slaney.sum(0).tolist() == pytest.approx([0.00196364, 0.00194983, 0.00197782], rel=1e-4)
    assert F.linear_fbanks(5, 0, 4000, 1, 8000).flatten().tolist() == [0, 0.5, 1, 0.5, 0]


def test_mfcc_is_torchaudios_and_has_its_buffers():
    mfcc = T.MFCC(8000, 4, melkwargs={"n_fft": 64, "n_mels": 8})
    assert mfcc(tone(440))[:, 0].tolist() == pytest.approx([23.4179, 29.5931, -0.5482, -3.51328], rel=1e-4)
    assert list(mfcc.state_dict()) == ["dct_mat", "MelSpectrogram.spectrogram.window", "MelSpectrogram.mel_scale.fb"]


def test_inverse_mel_scale_explains_the_bands():
    forward, bands = T.MelScale(8, n_stft=33), torch.linspace(1, 1.5, 48).view(2, 8, 3)
    bins = forward.fb @ bands
    assert torch.allclose(T.InverseMelScale(33, 8)(forward(bins)), bins, atol=1e-4)


def test_decibels_are_floored_below_each_clips_peak():
    power = torch.tensor([100.0, 1e-4, 1.0, 1e-4]).view(2, 1, 1, 2)
    assert T.AmplitudeToDB(top_db=30)(power).flatten().tolist() == pytest.approx([20, -10, 0, -30], abs=1e-4)
    assert F.DB_to_amplitude(torch.tensor(20.0), 2, 0.5).item() == pytest.approx(20)


def test_mu_law_spans_its_codes():
    codes = T.MuLawEncoding()(torch.tensor([-1.0, 0.0, 0.1, 1.0]))
    assert codes.tolist() == [0, 128, 203, 255]
    assert T.MuLawDecoding()(codes).tolist() == pytest.approx([-1, 0, 0.1, 1], abs=2e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: T.InverseSpectrogram(64)(torch.ones(33, 4)),
        lambda: T.Spectrogram(64, normalized="peak")(tone(440)),
        lambda: T.GriffinLim(momentum=1),
        lambda: T.Resample(8000, 0),
        lambda: T.MelScale(mel_scale="bark"),
        lambda: T.MFCC(n_mfcc=9, melkwargs={"n_mels": 8}),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(ValueError):
        call()
