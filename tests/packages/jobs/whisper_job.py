"""openai-whisper: `transcribe` with beams and word times, on a small model with random weights"""

import torch
import whisper
from common import report, sound

torch.manual_seed(0)
sizes = whisper.ModelDimensions(80, 1500, 8, 2, 1, 51865, 32, 8, 2, 2)
weights = whisper.Whisper(sizes).state_dict()
weights["decoder.positional_embedding"].normal_()
torch.save({"dims": vars(sizes), "model_state_dict": weights}, "small.pt")
model, wave = whisper.load_model("small.pt"), sound(2)
options = {"temperature": 0, "beam_size": 2, "sample_len": 6, "without_timestamps": True, "fp16": False}
result = model.transcribe(wave, word_timestamps=True, **options)
first = result["segments"][0]
report(
    mel=whisper.log_mel_spectrogram(wave),
    language=result["language"],
    tokens=first["tokens"],
    likelihood=first["avg_logprob"],
    ends=[word["end"] for word in first["words"]],
)
