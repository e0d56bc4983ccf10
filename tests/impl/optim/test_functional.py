import pytest

import torchtwin as torch
from torchtwin.optim.adamw import adamw
from torchtwin.optim.sgd import sgd


def test_sgd_starts_and_then_uses_the_callers_buffers():
    p, buffers = torch.zeros(1, requires_grad=True), [None]
    for _ in range(2):
        sgd(
            [p],
            [torch.ones(1)],
            buffers,
            weight_decay=0,
            momentum=0.5,
            lr=1.0,
            dampening=0,
            nesterov=False,
            maximize=False,
        )
    assert (p.item(), buffers[0].item(), p.grad) == (-2.5, 1.5, None)


def test_adamw_moves_the_callers_tensors_as_the_class_does():
    p, q, grad = torch.ones(2), torch.ones(2), torch.tensor([0.5, -2.0])
    state = [[torch.zeros(2)], [torch.zeros(2)], [], [torch.tensor(0.0)]]
    options = {"amsgrad": False, "lr": 0.1, "weight_decay": 0.3, "eps": 0.1, "maximize": False}
    opt, q.grad = torch.optim.AdamW([q], betas=(0.5, 0.9), **options), grad
    for _ in range(3):
        adamw([p], [grad], *state, beta1=0.5, beta2=0.9, **options)
        opt.step()
    assert p.tolist() == pytest.approx(q.tolist()) and state[3][0].item() == 3
    with pytest.raises(NotImplementedError, match="grad_scale"):
        adamw([p], [grad], *state, grad_scale=torch.ones(()), beta1=0.5, beta2=0.9, **options)
