import numpy as np
import pytest
import scipy.fft
import scipy.signal

import torchtwin as torch
from torchtwin.testing import assert_close

KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("kind", KINDS)
def test_transforms_pad_cut_and_scale_as_scipys_do(kind, norm):
    torch.manual_seed(0)
    x = torch.randn(3, 2, 4, dtype=torch.float64 if kind in ("rfft", "ihfft") else torch.complex128)
    ours, theirs = getattr(torch.fft, f"{kind}n"), getattr(scipy.fft, f"{kind}n")
    assert_close(ours(x, (3, 5), (2, 0), norm).numpy(), theirs(x.numpy(), (3, 5), (2, 0), norm))
    assert torch.autograd.gradcheck(lambda x: ours(x, (3, 6), (2, 0), norm), (x.requires_grad_(),))


# Each radix, a prime past them, and lengths that a lone signal takes as a matrix or by a chirp.
@pytest.mark.parametrize("n", [*range(1, 20), 49, 120, 127, 131, 217, 262, 384, 1001, 1024, 1048, 4099, 10000, 17161])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_every_method_is_within_a_few_roundings(n, dtype):
    torch.manual_seed(n)
    for signals in (1, 21) if n < 2000 else (1, 9):
        z = torch.randn(signals, 2 * n, dtype=dtype.to_complex())
        for x, dim in (z[:, :n], 1), (z[:, ::2], 1), (z[:, :n].T.contiguous(), 0):
            real = x.real.contiguous() if x.is_contiguous() else x.real
            for kind, given in ("fft", x), ("ifft", x), ("irfft", x), ("rfft", real), ("ifft", real):
                exact = getattr(scipy.fft, kind)(given.numpy().astype(complex if given is x else float), n, dim)
                error = np.linalg.norm(getattr(torch.fft, kind)(given, n, dim).numpy() - exact)
                assert error <= 6 * torch.finfo(dtype).eps * np.linalg.norm(exact), (kind, signals, x.stride())


@pytest.mark.parametrize("shape", [(3, 19, 34), (2, 300, 5), (2, 3, 9000)])
def test_later_dimensions_are_transformed_in_place(shape):
    x = torch.randn(shape, dtype=torch.float64)
    for dims in (0, 1, 2), (2, 1), (2, 0):
        assert_close(torch.fft.rfftn(x, dim=dims).numpy(), scipy.fft.rfftn(x.numpy(), axes=dims))
        assert_close(torch.fft.ifftn(x, dim=dims).numpy(), scipy.fft.ifftn(x.numpy(), axes=dims))


def test_a_nan_stays_in_its_own_signal():
    x = torch.ones(20, 64)
    x[7, 3] = torch.nan
    assert torch.fft.rfft(x).isnan().any(1).nonzero().tolist() == [[7]]


def test_a_long_single_precision_transform_is_unscaled():
    x = torch.linspace(0, 999, 6000).sin().view(60, 100)
    assert_close(torch.fft.rfft2(x), torch.fft.rfft2(x.double()).cfloat(), rtol=0, atol=1e-3)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize("length", [1, 2, 15, 32])
def test_many_short_real_signals(length, norm):
    x = -torch.rand(length, 70, 90).permute(2, 1, 0)
    with torch.autocast("cpu"):
        spectra = torch.fft.rfft(x, norm=norm)
    np.testing.assert_allclose(spectra.numpy(), scipy.fft.rfft(x.double().numpy(), norm=norm), atol=1e-5)
    assert spectra.transpose(0, 1).is_contiguous()
    assert spectra[..., 0].angle().min() > 0
    x[0, 0, 0] = torch.inf
    assert torch.fft.rfft(x)[0, 0, 0] == torch.inf


def test_the_transformed_dimension_is_innermost():
    assert torch.fft.rfft(torch.ones(4, 5, 6), dim=0).stride() == (1, 18, 3)


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies_agree_with_numpy(n):
    assert_close(torch.fft.fftfreq(n, 0.1, dtype=torch.float64).numpy(), np.fft.fftfreq(n, 0.1))


@pytest.mark.parametrize("options", [{}, {"hop_length": 5, "normalized": True}, {"onesided": False}])
def test_istft_undoes_stft(options):
    x, framing = torch.linspace(0, 90, 200).sin().view(2, 100), {"win_length": 12, "window": torch.hann_window(12)}
    spectra = x.stft(16, return_complex=True, **framing, **options)
    assert_close(spectra.istft(16, length=100, **framing, **options), x)


def test_a_write_to_a_slice_of_a_batch_of_one_is_no_overlap():
    total = torch.zeros(1, 4, 2)
    total[..., 1:3, :] += 1
    assert total.sum() == 4


def test_istft_refuses_windows_that_leave_gaps():
    with pytest.raises(RuntimeError, match="uncovered"):
        torch.istft(torch.ones(5, 4, dtype=torch.complex64), 8, 8, window=torch.hann_window(8))


@pytest.mark.parametrize("sym", [True, False])
@pytest.mark.parametrize("length", [0, 1, 2, 7])
@pytest.mark.parametrize("name", ["bartlett", "blackman", "cosine", "hamming", "hann", "nuttall"])
def test_windows_agree_with_scipys(name, length, sym):
    ours = getattr(torch.signal.windows, name)(length, sym=sym, dtype=torch.float64)
    assert_close(ours.numpy(), getattr(scipy.signal.windows, name)(length, sym=sym))
