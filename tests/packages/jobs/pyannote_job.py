"""pyannote-audio: sliding inference with a segmentation model, and a speaker embedding, with random weights"""

import os

os.environ["PYANNOTE_METRICS_ENABLED"] = "0"

import torch
from common import report, sound
from pyannote.audio import Inference
from pyannote.audio.core.task import Problem, Resolution, Specifications
from pyannote.audio.models.embedding import WeSpeakerResNet34
from pyannote.audio.models.segmentation import PyanNet

torch.manual_seed(0)
recording = {"waveform": sound(2)[None], "sample_rate": 16000}
model = PyanNet(lstm={"hidden_size": 8, "num_layers": 1})
model.specifications = Specifications(
    Problem.MONO_LABEL_CLASSIFICATION, Resolution.FRAME, 1.0, classes=["a", "b"], powerset_max_classes=2
)
model.build()
scores = Inference(model, step=0.5, skip_conversion=True, skip_aggregation=True)(recording)
speakers = Inference(model, step=0.5)(recording)
with torch.no_grad():
    report(scores=scores.data, speakers=speakers.data, embedding=WeSpeakerResNet34().eval()(sound(0.5)[None, None]))
