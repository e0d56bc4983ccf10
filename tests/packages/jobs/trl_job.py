"""trl: `SFTTrainer` and `DPOTrainer` on a small GPT-2"""

import copy

import torch
from common import SENTENCES, report
from datasets import Dataset
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")
torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(n_embd=16, n_layer=1, n_head=2, n_positions=32))
options = {"max_steps": 3, "logging_steps": 1, "learning_rate": 1e-2, "use_cpu": True, "bf16": False, "max_length": 32}
texts = Dataset.from_dict({"text": SENTENCES})
tuning = SFTTrainer(model, SFTConfig("sft", **options), train_dataset=texts, processing_class=tokenizer)
tuning.train()
pairs = Dataset.from_dict({"prompt": ["Say:\n"] * 2, "chosen": SENTENCES[:2], "rejected": SENTENCES[2:]})
preferring = DPOTrainer(
    model, copy.deepcopy(model), args=DPOConfig("dpo", **options), train_dataset=pairs, processing_class=tokenizer
)
preferring.train()
report(
    tuning=[step["loss"] for step in tuning.state.log_history[:3]],
    preferring=[step["loss"] for step in preferring.state.log_history[:3]],
)
