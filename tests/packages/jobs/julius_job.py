"""julius: resampling, filters, bands and convolution by FFT"""

import julius
import torch
from common import report, sound

torch.manual_seed(0)
wave = sound(0.5)
report(
    resampled=julius.resample_frac(wave, 16000, 11025),
    low=julius.lowpass_filter(wave, 0.02),
    bands=julius.split_bands(wave, 16000, n_bands=4),
    convolved=julius.fft_conv1d(wave[None, None], torch.randn(2, 1, 256), stride=2),
)
