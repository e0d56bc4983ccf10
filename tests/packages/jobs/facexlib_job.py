"""facexlib: RetinaFace detection, parsing and recognition, with random weights"""

import numpy as np
import torch
from common import picture, report
from facexlib.detection.retinaface import RetinaFace
from facexlib.parsing.bisenet import BiSeNet
from facexlib.recognition.arcface_arch import Backbone
from facexlib.utils import img2tensor

torch.manual_seed(0)
pixels = np.array(picture(112, 112))
image = img2tensor(pixels.astype("float32") / 255)[None]
with torch.no_grad():
    faces = RetinaFace("mobile0.25", device="cpu").detect_faces(pixels, conf_threshold=0.3)
    report(
        best=faces[:, 4].max(),
        parts=BiSeNet(19).eval()(image)[0],
        identity=Backbone(50, 0.6, "ir_se").eval()(image),
    )
