"""Reverse-mode automatic differentiation."""

from __future__ import annotations

from torchtwin._names.lazy import namespace
from torchtwin.autograd._backward import backward, grad
from torchtwin.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from torchtwin.autograd.function import Function
from torchtwin.autograd.grad_mode import _is_multithreading_enabled as is_multithreading_enabled
from torchtwin.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    no_grad,
    set_grad_enabled,
    set_multithreading_enabled,
)
from torchtwin.autograd.gradcheck import gradcheck, gradgradcheck
from torchtwin.autograd.variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "is_multithreading_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
    "set_multithreading_enabled",
]
__getattr__, __dir__ = namespace(__name__)
