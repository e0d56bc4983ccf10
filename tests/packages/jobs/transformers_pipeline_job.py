"""transformers, torchao: `pipeline` for sentiment, text generation and image classes, with torchao installed"""

import torch
from common import SENTENCES, picture, report
from transformers import pipeline

moods = pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")(SENTENCES)
torch.manual_seed(0)
story = pipeline("text-generation", "distilbert/distilgpt2")("Once upon a time", max_new_tokens=8, do_sample=True)
classes = pipeline("image-classification", "microsoft/resnet-50")(picture())
report(
    moods=[mood["label"] for mood in moods],
    mood_scores=[mood["score"] for mood in moods],
    story=story[0]["generated_text"],
    classes=[one["label"] for one in classes],
    class_scores=[one["score"] for one in classes],
)
