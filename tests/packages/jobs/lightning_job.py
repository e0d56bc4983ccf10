"""lightning, torchmetrics, tensorboard: `fit` with validation, clipping and checkpoints; resuming; `predict`"""

import lightning
import torch
import torchmetrics
from common import report
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

losses = []


class Classifier(lightning.LightningModule):
    def __init__(self, width=16):
        super().__init__()
        self.save_hyperparameters()
        self.example_input_array = torch.zeros(1, 8)
        self.net = nn.Sequential(nn.Linear(8, width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, 3))
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=3)

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch):
        loss = nn.functional.cross_entropy(self(batch[0]), batch[1])
        losses.append(loss.item())
        return loss

    def validation_step(self, batch):
        self.accuracy(self(batch[0]), batch[1])
        self.log("accuracy", self.accuracy)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 0.02)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.7)]


lightning.seed_everything(0)
x = torch.randn(64, 8)
data = TensorDataset(x, x[:, :3].argmax(1))
loaders = DataLoader(data, 16, shuffle=True, num_workers=1), DataLoader(data, 32)
best = ModelCheckpoint(monitor="accuracy", mode="max", save_last=True)
trainer = lightning.Trainer(
    max_epochs=2, gradient_clip_val=0.5, callbacks=[best, EarlyStopping("accuracy", mode="max")]
)
trainer.fit(Classifier(), *loaders)
lightning.Trainer(max_epochs=3).fit(Classifier(), *loaders, ckpt_path=best.last_model_path)
predictions = trainer.predict(Classifier.load_from_checkpoint(best.best_model_path), DataLoader(x, 32))
report(losses=losses, accuracy=best.best_model_score, predictions=torch.cat(predictions))
