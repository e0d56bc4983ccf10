"""ultralytics: YOLO11n from its configuration: an epoch of training with validation, then prediction"""

import os
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": os.getcwd()}

import matplotlib
import torch
from common import picture, report
from ultralytics import YOLO, settings
from ultralytics.utils import USER_CONFIG_DIR

settings.update(sync=False)
# It would download this font.
(USER_CONFIG_DIR / "Arial.ttf").symlink_to(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
for folder in ("images", "labels"):
    Path(folder).mkdir()
for seed in range(4):
    picture(seed=seed).save(f"images/{seed}.png")
    Path(f"labels/{seed}.txt").write_text(f"{seed % 2} 0.5 0.5 0.6 0.{4 + seed}\n")
Path("data.yaml").write_text(f"path: {os.getcwd()}\ntrain: images\nval: images\nnames: [this, that]\n")

torch.manual_seed(0)
model, losses = YOLO("yolo11n.yaml"), []
model.add_callback("on_train_batch_end", lambda trainer: losses.append(trainer.loss.item()))
model.train(data="data.yaml", epochs=1, imgsz=96, batch=4, workers=0, plots=False, project=os.getcwd())
boxes = model.predict(picture(), imgsz=96, conf=1e-6, max_det=3)[0].boxes
report(losses=losses, confidences=boxes.conf, count=len(boxes))
