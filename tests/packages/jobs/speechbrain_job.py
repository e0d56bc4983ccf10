"""speechbrain: filter banks, and `Brain.fit` on a small ECAPA-TDNN speaker model"""

import speechbrain
import torch
from common import report, sound
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN

losses = []


class Speakers(speechbrain.Brain):
    def compute_forward(self, batch, stage):
        return self.modules.encoder(self.modules.features(batch[0])).squeeze(1)

    def compute_objectives(self, predictions, batch, stage):
        losses.append(speechbrain.nnet.losses.nll_loss(predictions.log_softmax(-1), batch[1]))
        return losses[-1]


torch.manual_seed(0)
waves = sound(2).view(8, -1)
encoder = ECAPA_TDNN(20, lin_neurons=4, channels=[16, 16, 16, 16, 48], attention_channels=8, se_channels=8)
modules = {"features": Fbank(n_mels=20), "encoder": encoder}
brain = Speakers(modules, lambda parameters: torch.optim.SGD(parameters, 0.001), run_opts={"device": "cpu"})
brain.fit(range(2), torch.utils.data.DataLoader([*zip(waves, torch.arange(8) % 4)], 8), progressbar=False)
report(features=modules["features"](waves), losses=losses)
