"""torch-audiomentations: gain, noise, filters, shifts in time and pitch"""

import random

import torch
import torch_audiomentations as augmentations
from common import report, sound

random.seed(0)
torch.manual_seed(0)
batch, results = torch.stack([sound(0.25), sound(0.25).flip(0)])[:, None], {}
for name in ("Gain", "AddColoredNoise", "BandPassFilter", "Shift", "PeakNormalization", "PitchShift"):
    transform = getattr(augmentations, name)(p=1.0, sample_rate=16000, output_type="dict")
    results[name] = transform(batch, 16000).samples
report(**results)
