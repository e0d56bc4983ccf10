"""sentence-transformers: embeddings and search with all-MiniLM-L6-v2; gradients of the cached ranking loss"""

import torch
from common import SENTENCES, report
from sentence_transformers import SentenceTransformer, util
from sentence_transformers.sentence_transformer.losses import CachedMultipleNegativesRankingLoss

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
embeddings = model.encode(SENTENCES)
hits = util.semantic_search(model.encode("Will it be wet today?", convert_to_tensor=True), embeddings)[0]

torch.manual_seed(0)
model.train()
pairs = [model.preprocess(SENTENCES), model.preprocess(SENTENCES[::-1])]
loss = CachedMultipleNegativesRankingLoss(model, mini_batch_size=2)(pairs, None)
loss.backward()
report(
    embeddings=embeddings,
    similarity=model.similarity(embeddings, embeddings),
    order=[hit["corpus_id"] for hit in hits],
    loss=loss,
    gradient=model[0].auto_model.embeddings.LayerNorm.weight.grad,
)
