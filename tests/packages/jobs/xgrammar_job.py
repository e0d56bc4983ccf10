"""xgrammar: constraining distilgpt2's generation to a JSON schema"""

import json

import torch
import xgrammar
from common import report
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
vocabulary = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=model.config.vocab_size)
schema = {"type": "object", "properties": {"mood": {"enum": ["glad", "sad"]}}, "required": ["mood"]}
grammar = xgrammar.GrammarCompiler(vocabulary, max_threads=1).compile_json_schema(json.dumps(schema))
mask, logits = xgrammar.allocate_token_bitmask(1, vocabulary.vocab_size), torch.zeros(1, vocabulary.vocab_size)
xgrammar.GrammarMatcher(grammar).fill_next_token_bitmask(mask)
xgrammar.apply_token_bitmask_inplace(logits, mask)
prompt = tokenizer("My mood, as JSON:", return_tensors="pt")
tokens = model.generate(**prompt, max_new_tokens=10, logits_processor=[xgrammar.contrib.hf.LogitsProcessor(grammar)])
report(allowed=logits[0].isfinite().nonzero(), text=tokenizer.decode(tokens[0]))
