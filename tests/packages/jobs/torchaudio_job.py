"""torchaudio: features, filters and effects; forced alignment; the transducer loss; a small wav2vec 2.0"""

import torch
import torchaudio
from common import report, sound
from torchaudio import functional

torch.manual_seed(0)
wave = sound(0.5)[None].requires_grad_()
filtered = functional.lowpass_biquad(wave, 16000, 1000)
logits = torch.randn(2, 6, 4, 5, requires_grad=True)
lengths = torch.tensor([[6, 4], [3, 2]], dtype=torch.int32)
losses = functional.rnnt_loss(logits, torch.randint(4, (2, 3), dtype=torch.int32), *lengths, reduction="none")
(losses.sum() + filtered.square().sum()).backward()
path, scores = functional.forced_align(torch.randn(1, 20, 5).log_softmax(-1), torch.tensor([[1, 2, 2, 4, 3]]))
model = torchaudio.models.wav2vec2_model(
    "group_norm", [(8, 10, 5), (8, 4, 4)], False, 16, 0, 4, 2, 1, 2, 0, 32, 0, 0, False, 0, 5
)
with torch.no_grad():
    report(
        filtered=filtered,
        wave_gradient=wave.grad,
        overdriven=functional.overdrive(wave),
        mfcc=torchaudio.transforms.MFCC(n_mfcc=13, melkwargs={"n_mels": 23})(wave),
        kaldi=torchaudio.compliance.kaldi.fbank(wave),
        resampled=functional.resample(wave, 16000, 11025),
        losses=losses,
        logit_gradient=logits.grad,
        path=path,
        scores=scores,
        emissions=model(wave)[0],
    )
