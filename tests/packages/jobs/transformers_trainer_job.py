"""transformers, peft, accelerate: `Trainer` on a Llama with LoRA and gradient checkpointing; resuming; merging"""

import torch
from common import report
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments


def trainer():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=64, num_hidden_layers=2, initializer_range=0.2, **sizes))
    model = get_peft_model(model, LoraConfig(r=4, lora_dropout=0.1, task_type="CAUSAL_LM"))
    data = [{"input_ids": row, "labels": row} for row in torch.randint(64, (32, 12))]
    arguments = TrainingArguments(
        "out", max_steps=6, learning_rate=1e-2, logging_steps=1, save_steps=3, gradient_checkpointing=True
    )
    return Trainer(model, arguments, train_dataset=data, eval_dataset=data[:8])


first, second = trainer(), trainer()
first.train()
second.train(resume_from_checkpoint="out/checkpoint-3")
steps = [step for step in first.state.log_history if "loss" in step]
evaluations = [first.evaluate()["eval_loss"], second.evaluate()["eval_loss"]]
merged, prompt = first.model.merge_and_unload().eval(), torch.tensor([[5, 6, 7]])
report(
    losses=[step["loss"] for step in steps],
    norms=[step["grad_norm"] for step in steps],
    evaluations=evaluations,
    logits=merged(prompt).logits,
    tokens=merged.generate(prompt, max_new_tokens=6, num_beams=2),
)
