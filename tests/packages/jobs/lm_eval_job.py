"""lm-eval: likelihoods, perplexity and generation with distilgpt2"""

from common import SENTENCES, report
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

model = HFLM("distilbert/distilgpt2", device="cpu", batch_size=2)


def ask(kind, *requests):
    return getattr(model, kind)([Instance(kind, {}, request, place) for place, request in enumerate(requests)])


report(
    likelihoods=[value for value, _ in ask("loglikelihood", *(("He said:", f" {text}") for text in SENTENCES))],
    rolling=ask("loglikelihood_rolling", (" ".join(SENTENCES),)),
    texts=ask("generate_until", ("The capital of France", {"until": ["\n"], "max_gen_toks": 5})),
)
