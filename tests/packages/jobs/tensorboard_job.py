"""tensorboard, pillow: writing scalars, text, histograms, images, sound and hyperparameters; reading them back"""

import io

import numpy as np
import torch
from common import report, sound
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data
from torch.utils.tensorboard import SummaryWriter

torch.manual_seed(0)
with SummaryWriter("logs") as writer:
    for step in range(3):
        writer.add_scalar("loss", torch.rand((), requires_grad=True), step)
    writer.add_scalars("losses", {"train": 0.5}, 1)
    writer.add_text("note", "héllo")
    writer.add_histogram("weights", torch.randn(100))
    writer.add_images("samples", torch.rand(10, 1, 4, 5))
    writer.add_audio("tone", sound(0.01), sample_rate=16000)
    writer.add_hparams({"rate": 0.1, "kind": "sgd", "decays": True}, {"score": 0.9}, run_name="trial")
logs, train, trial = (EventAccumulator(f"logs/{run}").Reload() for run in ("", "losses_train", "trial"))
histogram = logs.Histograms("weights")[0].histogram_value
start = parse_session_start_info_plugin_data(trial.SummaryMetadata(SESSION_START_INFO_TAG).plugin_data.content)
report(
    scalars=[(one.step, one.value) for one in logs.Scalars("loss") + train.Scalars("losses") + trial.Scalars("score")],
    text=logs.Tensors("note/text_summary")[0].tensor_proto.string_val[0].decode(),
    moments=[histogram.min, histogram.max, histogram.sum, histogram.sum_squares],
    buckets=histogram.bucket,
    limits=histogram.bucket_limit,
    picture=np.array(Image.open(io.BytesIO(logs.Images("samples")[0].encoded_image_string))),
    wave=list(logs.Audio("tone")[0].encoded_audio_string),
    settings=[f"{name} {start.hparams[name]}" for name in sorted(start.hparams)],
)
