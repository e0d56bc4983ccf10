"""torchaudio's searches over the ways to align frames with tokens: CTC's best path, and the transducer's loss."""

from __future__ import annotations

from typing import Any

import numpy as np

import torchtwin as torch
from torchtwin import Tensor

from .defining import op


@op("_torchaudio::is_align_available")
def is_align_available() -> bool:
    return True


@op("torchaudio::forced_align")
def forced_align(
    log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int
) -> tuple[Tensor, Tensor]:
    """The token of each frame on the likeliest path that spells the targets, and `log_probs` again."""
    if log_probs.dim() != 3 or targets.dim() != 2 or (len(log_probs), len(targets)) != (1, 1):
        raise RuntimeError(f"forced_align: needs a batch of one, got {log_probs.shape} and {targets.shape}")
    if input_lengths.tolist() != [log_probs.size(1)] or target_lengths.tolist() != [targets.size(1)]:
        raise RuntimeError("forced_align: the lengths must be those of log_probs and targets")
    if not 0 <= blank < log_probs.size(2):
        raise RuntimeError(f"forced_align: blank is {blank}, but there are {log_probs.size(2)} classes")
    frames, tokens = log_probs[0].detach().numpy(), targets[0].numpy()
    if len(frames) < len(tokens) + (tokens[1:] == tokens[:-1]).sum():
        raise RuntimeError(f"forced_align: {len(frames)} frames are too few for the targets and their repeats")
    # The states are the tokens with a blank around each. A path may skip the blank between two that differ.
    states = np.full(2 * len(tokens) + 1, blank)
    states[1::2] = tokens
    may_skip = np.r_[False, False, states[2:] != states[:-2]][: len(states)]
    best, moves = np.full(len(states) + 2, -np.inf, frames.dtype), np.zeros((len(frames), len(states)), np.int8)
    best[2] = 0
    for move, frame in zip(moves, frames):
        choices = np.stack([best[2:], best[1:-1], np.where(may_skip, best[:-2], -np.inf)])
        move[:], best[2:] = choices.argmax(0), choices.max(0) + frame[states]
    state, path = len(states) - (1 if best[-1] > best[-2] else 2), []
    for move in moves[::-1]:
        path.append(states[state])
        state -= int(move[state])
    return targets.new_tensor([path[::-1]]), log_probs.detach().clone()


def _sums_over_paths(waits: Any, emits: Any) -> Any:
    """The log-probability of reaching each (frame, token), from those of arriving by a blank and by a token."""
    frames, tokens = waits.shape
    sums = np.full((frames + 1, tokens + 1), -np.inf)
    sums[1, 1] = 0
    for diagonal in range(1, frames + tokens - 1):
        t = np.arange(max(0, diagonal - tokens + 1), min(frames, diagonal + 1))
        u = diagonal - t
        sums[t + 1, u + 1] = np.logaddexp(sums[t, u + 1] + waits[t, u], sums[t + 1, u] + emits[t, u])
    return sums[1:, 1:]


def _transducer_loss(log_probs: Tensor, tokens: Tensor, blank: int) -> tuple[float, Tensor]:
    """Of one sequence, with its gradient by the log-probabilities."""
    places = torch.arange(len(tokens))
    waits = log_probs[..., blank].double().numpy()
    emits = np.pad(log_probs[:, places, tokens].double().numpy(), ((0, 0), (0, 1)), constant_values=-np.inf)
    before = _sums_over_paths(np.roll(waits, 1, 0), np.roll(emits, 1, 1))
    after = _sums_over_paths(waits[::-1, ::-1], emits[::-1, ::-1])[::-1, ::-1] + waits[-1, -1]
    total, end = after[0, 0], np.where(np.arange(len(tokens) + 1) == len(tokens), 0, -np.inf)
    grad = torch.zeros_like(log_probs)
    grad[..., blank] -= torch.from_numpy(np.exp(before + waits + np.vstack([after[1:], end]) - total))
    grad[:, places, tokens] -= torch.from_numpy(np.exp((before + emits)[:, :-1] + after[:, 1:] - total))
    return -float(total), grad


@op("torchaudio::rnnt_loss_forward")
def rnnt_loss_forward(
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    clamp: float,
    fused_log_softmax: bool,
) -> tuple[Tensor, Tensor]:
    """Each sequence's loss, and its gradient. `logits` is batch × frames × (tokens + 1) × classes."""
    if logits.dim() != 4 or targets.dim() != 2 or {logit_lengths.shape, target_lengths.shape} != {logits.shape[:1]}:
        raise RuntimeError(f"rnnt_loss: logits of {logits.shape} need 2-D targets, and two lengths for each sequence")
    longest = int(target_lengths.max())
    if logits.shape[1:3] != (int(logit_lengths.max()), longest + 1) or targets.shape != (len(logits), longest):
        raise RuntimeError(f"rnnt_loss: the longest lengths do not match logits of {logits.shape} and the targets")
    if not 0 <= blank < logits.size(3):
        raise RuntimeError(f"rnnt_loss: blank is {blank}, but there are {logits.size(3)} classes")
    losses, grads = logits.new_zeros(len(logits)), torch.zeros_like(logits)
    for number, (frames, count) in enumerate(zip(logit_lengths.tolist(), target_lengths.tolist())):
        scores = logits[number, :frames, : count + 1].float()
        log_probs = scores.log_softmax(-1) if fused_log_softmax else scores
        losses[number], grad = _transducer_loss(log_probs, targets[number, :count].long(), blank)
        if fused_log_softmax:
            grad -= log_probs.exp() * grad.sum(-1, keepdim=True)
        grads[number, :frames, : count + 1] = grad.clamp(-clamp, clamp) if clamp > 0 else grad
    return losses, grads
