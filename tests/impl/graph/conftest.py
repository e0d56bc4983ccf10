import pytest

import torchtwin as torch


@pytest.fixture
def fuses_everything():
    before = torch._C._set_fusion_threshold(1)
    yield
    torch._C._set_fusion_threshold(before)
