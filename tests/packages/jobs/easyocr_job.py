"""easyocr: its detector and its recognizer, with random weights, on a picture"""

import numpy as np
import torch
from common import picture, report
from easyocr import craft, detection, recognition, utils
from easyocr.model.vgg_model import Model

torch.manual_seed(0)
image, letters = picture(64, 96), "abcdefgh"
torch.save(craft.CRAFT().state_dict(), "detector.pth")
detector = detection.get_detector("detector.pth")
boxes = detection.get_textbox(detector, np.array(image), 96, 1.0, 0.7, 0.4, 0.4, False, "cpu")
recognizer, converter = Model(1, 32, 16, len(letters) + 1), utils.CTCLabelConverter(letters)
crops, width = utils.get_image_list([[0, 96, 0, 32]], [], np.array(image.convert("L")), model_height=64)
[(_, text, confidence)] = recognition.get_text(letters, 64, width, recognizer, converter, crops, workers=0)
with torch.no_grad():
    report(maps=detector(torch.rand(1, 3, 32, 32))[0], boxes=len(boxes[0]), text=text, confidence=confidence)
