"""torchvision's ops on boxes."""

from __future__ import annotations

from typing import Any

import numpy as np

import torchtwin as torch
from torchtwin import Tensor

from .defining import op


@op("torchvision::_cuda_version")
def _cuda_version() -> int:
    return -1


@op("torchvision::nms")
def nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The boxes, best first, that overlap no better one that is kept by more than the threshold."""
    if dets.dim() != 2 or dets.size(1) != 4 or scores.shape != dets.shape[:1]:
        raise RuntimeError(f"nms: needs N × 4 boxes and N scores, got {tuple(dets.shape)} and {tuple(scores.shape)}")
    if dets.dtype != scores.dtype:
        raise RuntimeError(f"nms: boxes and scores need one dtype, got {dets.dtype} and {scores.dtype}")
    if dets.numel() and dets.dtype not in (torch.float32, torch.float64):
        raise NotImplementedError(f"nms: needs float32 or float64, got {dets.dtype}")
    order = scores.argsort(descending=True, stable=True)
    left, top, right, bottom = dets[order].T.contiguous().numpy()
    areas, is_kept = (right - left) * (bottom - top), np.ones(len(order), bool)
    with np.errstate(all="ignore"):
        for best in range(len(order)):
            if is_kept[best]:
                rest = slice(best + 1, None)
                width = np.minimum(right[best], right[rest]) - np.maximum(left[best], left[rest])
                height = np.minimum(bottom[best], bottom[rest]) - np.maximum(top[best], top[rest])
                shared = np.maximum(width, 0) * np.maximum(height, 0)
                is_kept[rest] &= ~((shared / (areas[best] + areas[rest] - shared)).astype(float) > iou_threshold)
    return order[torch.from_numpy(is_kept)]


@op("torchvision::qnms")
def qnms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """A scale and a zero point change neither the order nor the overlaps, so the stored integers serve."""
    return nms(dets.float(), scores.float(), iou_threshold)


def _shared_areas(box: Any, others: Any) -> Any:
    """Seen from `box`, another's outline that is clamped into it encloses just what the two share."""
    centres, turns = others[:, 0] + 1j * others[:, 1], np.exp(-1j * np.radians(others[:, 4:]))
    corners = (others[:, 2:3] * np.array([-1, 1, 1, -1]) + 1j * others[:, 3:4] * np.array([-1, -1, 1, 1])) / 2
    starts = (centres[:, None] + corners * turns - complex(*box[:2])) * np.exp(1j * np.radians(box[4]))
    steps, (across, down) = np.roll(starts, -1, 1) - starts, box[2:4] / 2
    # A clamped edge bends where it crosses the line of one of the box's sides.
    crossings = [(side - starts.real) / steps.real for side in (-across, across)]
    crossings += [(side - starts.imag) / steps.imag for side in (-down, down)]
    shares = np.sort(np.nan_to_num(np.stack([np.zeros(starts.shape), *crossings], -1)).clip(0, 1))
    points = (starts[..., None] + shares * steps[..., None]).reshape(len(others), 20)
    x, y = points.real.clip(-across, across), points.imag.clip(-down, down)
    return np.abs((x * np.roll(y, -1, 1) - y * np.roll(x, -1, 1)).sum(1)) / 2


@op("torchvision::box_iou_rotated")
def box_iou_rotated(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Of boxes as centre, width, height and degrees counter-clockwise."""
    if any(boxes.dim() != 2 or boxes.size(1) != 5 for boxes in (boxes1, boxes2)):
        raise RuntimeError(f"box_iou: rotated boxes are N × 5, got {tuple(boxes1.shape)} and {tuple(boxes2.shape)}")
    others, overlaps = boxes2.detach().double().numpy(), np.zeros((len(boxes1), len(boxes2)))
    with np.errstate(all="ignore"):
        for row, box in zip(overlaps, boxes1.detach().double().numpy()):
            shared = _shared_areas(box, others)
            joint = box[2] * box[3] + others[:, 2] * others[:, 3] - shared
            np.divide(shared, joint, out=row, where=joint != 0)
    return torch.from_numpy(overlaps).float()
