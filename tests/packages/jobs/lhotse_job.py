"""lhotse: cuts of recordings, resampled and batched by duration, with filter banks and SpecAugment"""

import lhotse
import soundfile
import torch
from common import report, sound
from lhotse import dataset

lhotse.fix_random_seed(0)
cuts = []
for number in range(4):
    soundfile.write(f"{number}.wav", sound(0.5 + number / 4, 8000).numpy(), 8000)
    cut = lhotse.Recording.from_file(f"{number}.wav").to_cut()
    cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, text="ah")]
    cuts.append(cut.resample(16000))
data = dataset.K2SpeechRecognitionDataset(
    input_strategy=dataset.OnTheFlyFeatures(lhotse.Fbank()), input_transforms=[dataset.SpecAugment(10, p=1)]
)
sampler = dataset.SimpleCutSampler(lhotse.CutSet.from_cuts(cuts), max_duration=2.5, shuffle=True)
batches = list(torch.utils.data.DataLoader(data, sampler=sampler, batch_size=None))
report(
    features=torch.cat([batch["inputs"].flatten(0, 1) for batch in batches]),
    frames=torch.cat([batch["supervisions"]["num_frames"] for batch in batches]),
)
