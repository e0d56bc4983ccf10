"""silero-vad: its TorchScript model, on a stream and on a whole recording"""

import torch
from common import report, sound
from silero_vad import get_speech_timestamps, load_silero_vad

model, wave = load_silero_vad(), sound(1.024)
chances = torch.cat([model(chunk, 16000) for chunk in wave.split(512)])
spans = get_speech_timestamps(wave, model, threshold=chances.mean().item(), min_speech_duration_ms=30)
report(chances=chances, spans=[len(spans), *(span[end] for span in spans for end in ("start", "end"))])
