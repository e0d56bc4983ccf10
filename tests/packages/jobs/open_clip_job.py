"""open-clip-torch: transforms, the tokenizer, both encoders, and gradients of the contrastive loss"""

import open_clip
import torch
from common import SENTENCES, picture, report

torch.manual_seed(0)
model, for_training, for_use = open_clip.create_model_and_transforms(
    "ViT-B-32",
    embed_dim=16,
    vision_cfg={"image_size": 32, "layers": 2, "width": 32, "head_width": 16, "patch_size": 8},
    text_cfg={"width": 16, "heads": 2, "layers": 2},
)
texts = open_clip.get_tokenizer("ViT-B-32")(SENTENCES)
loss = open_clip.ClipLoss()(*model(torch.stack([for_training(picture(seed=seed)) for seed in range(4)]), texts))
loss.backward()
with torch.no_grad():
    chances = (model.eval().encode_image(for_use(picture())[None]) @ model.encode_text(texts).T).softmax(-1)
report(loss=loss, gradient=model.visual.conv1.weight.grad, chances=chances)
