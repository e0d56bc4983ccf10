"""Averages a model's gradients over the ranks while backward runs.

A gradient goes into its bucket as soon as it is accumulated. Full buckets start in a fixed order, which all ranks
share, and the end of the backward pass waits for them. The first pass shows in which order gradients come, and the
buckets are then cut anew in rank 0's.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin
from torchtwin import _C
from torchtwin._C import Tensor
from torchtwin.distributed import _buckets
from torchtwin.distributed._buckets import GradBucket
from torchtwin.distributed._collectives import broadcast
from torchtwin.distributed._kinds import ReduceOp
from torchtwin.distributed._process_group import ProcessGroup
from torchtwin.distributed._reductions import all_reduce


def _on_accumulated(reducer: weakref.ref[Reducer], index: int, *_: object) -> None:
    if (found := reducer()) is not None:
        found.note_gradient(index)


def _remove(handles: list[Any]) -> None:
    for handle in handles:
        handle.remove()


class Reducer:
    def __init__(
        self,
        parameters: dict[str, Tensor],
        sparse: set[int],
        group: ProcessGroup,
        limits: Sequence[float],
        *,
        finds_unused: bool,
        lends_views: bool,
        skips_unused: bool,
    ) -> None:
        self.names, self.parameters = list(parameters), list(parameters.values())
        self.sparse, self.group, self.limits = sparse, group, limits
        self.finds_unused, self.lends_views, self.skips_unused = finds_unused, lends_views, skips_unused
        self.is_static = False
        self.hook: Callable[[GradBucket], Any] | None = None
        #: What a gradient is divided by.
        self.divisor: Callable[[], int] = group.size

        count = len(self.parameters)
        self._is_armed = self._is_underway = self._is_rebuilt = False
        self._is_ready, self._is_used = [False] * count, [False] * count
        self._arrivals: list[int] = []  # in the pass that runs, or ran last
        self._static_counts: list[int] | None = None  # how often each gradient is accumulated in a pass
        self._counts = [0] * count
        self._started = 0  # buckets
        self._share = 1
        # Until the order is known, a bucket that was cut by guess could hold back all the others.
        self._cut(reversed(range(count)), limits if finds_unused else [math.inf])

        with torchtwin.inference_mode(False), torchtwin.enable_grad():
            self._accumulators = [_C._gradient_edge(parameter)[0] for parameter in self.parameters]
        hooks = (functools.partial(_on_accumulated, weakref.ref(self), index) for index in range(count))
        weakref.finalize(self, _remove, [node.register_hook(hook) for node, hook in zip(self._accumulators, hooks)])

    def _cut(self, order: Any, limits: Sequence[float]) -> None:
        cuts = _buckets.cut(self.parameters, order, self.sparse, limits)
        with torchtwin.inference_mode(False), torchtwin.no_grad():
            self.buckets = [
                GradBucket(
                    n, members, [self.parameters[i] for i in members], members[0] in self.sparse, members is cuts[-1]
                )
                for n, members in enumerate(cuts)
            ]
            self._places = {i: (bucket, slot) for bucket in self.buckets for slot, i in enumerate(bucket.members)}
            for index, (bucket, slot) in self._places.items():
                parameter = self.parameters[index]
                if self.lends_views and not bucket.is_sparse and parameter.grad is not None:
                    parameter.grad = bucket.views[slot].copy_(parameter.grad)

    def _rebuild_buckets(self) -> bool:
        """Called before each forward pass that will be reduced. Tells whether it cut the buckets anew."""
        self._require_finished()
        if self._is_rebuilt or not self._arrivals or (self.finds_unused and not self.is_static):
            return False
        latest_last = list(dict.fromkeys(reversed(self._arrivals)))[::-1]
        unused = sorted(set(range(len(self.parameters))) - set(latest_last))
        order = torchtwin.tensor(unused + latest_last, device="cpu")
        broadcast(order, group=self.group, group_src=0)
        self._is_rebuilt = True
        self._cut(order.tolist(), self.limits)
        return True

    def _require_finished(self) -> None:
        if self._is_underway:
            lacking = [name for name, is_ready in zip(self.names, self._is_ready) if not is_ready]
            advice = (
                "the graph must not change" if self.is_static else "pass find_unused_parameters=True if so intended"
            )
            raise RuntimeError(
                f"DistributedDataParallel: the last backward pass on rank {self.group.rank()} averaged no gradients, "
                f"since it gave none to {', '.join(lacking[:20]) or 'some parameters'}; {advice}"
            )

    def prepare_for_backward(self, outputs: Sequence[Tensor]) -> None:
        """Has the next backward pass averaged."""
        self._is_armed = True
        if self.is_static and self._static_counts is None:
            # A pass that runs inside this one, as for a checkpoint, ends before all gradients have been counted.
            for output in outputs:
                if output.grad_fn is not None:
                    output.register_hook(self._begin_counting)

    def _begin_counting(self, _: object) -> None:
        if self._is_armed and not self._is_underway and _C._backward_accumulates_everywhere():
            self._begin()

    def _begin(self) -> None:
        self._is_underway, self._started, self._share = True, 0, self.divisor()
        self._is_ready, self._counts, self._arrivals = [False] * len(self.names), [0] * len(self.names), []
        for bucket in self.buckets:
            bucket.missing = len(bucket.members)
        if self.is_static and self._static_counts is None:
            _C._call_after_backward(self._end_counting)
        elif self.is_static:
            self._take_all(index for index, count in enumerate(self._static_counts or ()) if not count)
        elif self.finds_unused:
            self._take_all(index for index, node in enumerate(self._accumulators) if not _C._backward_will_run(node))

    def _end_counting(self) -> None:
        self._static_counts = self._counts.copy()
        self._take_all(range(len(self.names)))

    def note_gradient(self, index: int) -> None:
        """Runs each time that a parameter's gradient has been accumulated."""
        if self.parameters[index].grad is not None:
            self._is_used[index] = True
        if not self._is_armed:
            return
        if not self._is_underway:
            self._begin()
        self._arrivals.append(index)
        self._counts[index] += 1
        if not self.is_static or (self._static_counts and self._counts[index] >= self._static_counts[index]):
            self._take_all((index,))

    def _take_all(self, indices: Any) -> None:
        had_grad = _C._set_grad_enabled(False)
        try:
            for index in indices:
                self._take(index)
        finally:
            _C._set_grad_enabled(had_grad)

    def _take(self, index: int) -> None:
        """Puts a gradient into its bucket, and starts the buckets that are then due."""
        if self._is_ready[index]:
            advice = (
                "with static_graph=True, the graph must not change"
                if self.is_static
                else "for reentrant checkpoints, pass static_graph=True here or use_reentrant=False there"
            )
            raise RuntimeError(
                f"DistributedDataParallel: {self.names[index]} got a gradient after its bucket had taken it; {advice}"
            )
        self._is_ready[index] = True
        (bucket, slot), parameter = self._places[index], self.parameters[index]
        grad, share = parameter.grad, 1 if self.hook else self._share
        if bucket.is_sparse != (grad is not None and grad.is_sparse):
            kind = "sparse" if bucket.is_sparse else "dense"
            raise RuntimeError(f"DistributedDataParallel: {self.names[index]} must get a {kind} gradient in every pass")
        if grad is None:
            bucket.views[slot].zero_()
        elif bucket.is_sparse:
            bucket.row = grad.div_(share)
        else:
            torchtwin.div(grad.detach() if grad.requires_grad else grad, share, out=bucket.views[slot])
            if self.lends_views:
                parameter.grad = bucket.views[slot]
        bucket.missing -= 1
        while self._started < len(self.buckets) and not self.buckets[self._started].missing:
            self._start(self.buckets[self._started])
            self._started += 1
            if self._started == len(self.buckets):
                _C._call_after_backward(self._finish)

    def _start(self, bucket: GradBucket) -> None:
        bucket.set_buffer(bucket.row)
        if self.skips_unused and not any(self._is_used[index] for index in bucket.members):
            bucket.pending = None
        elif self.hook is not None:
            bucket.pending = self.hook(bucket)
            if not hasattr(bucket.pending, "then"):
                raise RuntimeError(f"a communication hook must return a Future, got {type(bucket.pending).__name__}")
        else:
            bucket.pending = all_reduce(bucket.row, group=self.group, async_op=True)

    def _share_usage(self) -> list[bool]:
        """Which parameters have had a gradient on any rank since the last averaging."""
        used = torchtwin.tensor(self._is_used, device="cpu")
        if self.finds_unused or (self.is_static and not self._is_rebuilt):
            all_reduce(used, ReduceOp.MAX, self.group)
            self._used_anywhere: list[bool] = used.tolist()
        elif not self.is_static:
            self._used_anywhere = [True] * len(self.names)
        self._is_used = [False] * len(self.names)
        return self._used_anywhere

    def _wait_for(self, bucket: GradBucket) -> None:
        """Leaves the average in the bucket's row."""
        pending, bucket.pending = bucket.pending, None
        if self.hook is None:
            pending.wait()
            return
        while (queue := self.group._queue) and not pending.done():
            queue[0].wait()
        result = pending.wait()
        result = result[0] if isinstance(result, list) else result
        if not isinstance(result, Tensor) or result.shape != bucket.row.shape:
            raise RuntimeError(f"a communication hook's future must hold a tensor of shape {tuple(bucket.row.shape)}")
        if result is not bucket.row:
            bucket.row.copy_(result)

    def _finish(self) -> None:
        self._is_armed = self._is_underway = False
        with torchtwin.no_grad():
            used = self._share_usage()
            for bucket in self.buckets:
                if bucket.pending is not None:
                    self._wait_for(bucket)
                    self._hand_back(bucket, used)

    def _hand_back(self, bucket: GradBucket, used: list[bool]) -> None:
        """A gradient that exists stays the same object. That of a parameter which no rank used stays as it is."""
        for index, view in zip(bucket.members, bucket.views):
            parameter = self.parameters[index]
            if used[index] and (grad := parameter.grad) is not view:
                if grad is None:
                    parameter.grad = view if self.lends_views else view.clone()
                else:
                    grad.copy_(view)

    def shadow_backward(self) -> None:
        """Matches the other ranks' collectives of one backward pass with zeros, for a rank that has run out of data."""
        self._arrivals = self._arrivals or list(range(len(self.names)))
        with torchtwin.no_grad():
            for bucket in self.buckets:
                parameters = bucket.parameters()
                zeros = GradBucket(bucket.index(), bucket.members, parameters, bucket.is_sparse, bucket.is_last())
                if zeros.is_sparse:
                    zeros.row = torchtwin.zeros_like(parameters[0]).to_sparse(1)
                self._start(zeros)
                if zeros.pending is not None:
                    self._wait_for(zeros)
            self._share_usage()
