import numpy as np
import pytest

import torchtwin as torch

ARRAY = np.arange(60).reshape(3, 4, 5)
ROWS, COLUMNS = np.array([[0], [-1]]), np.array([3, 0, 1])
KEYS = [
    np.s_[1],
    np.s_[-1, 2, -3],
    np.s_[:, 1:3, ::2],
    np.s_[..., None, 1],
    np.s_[None, 5:, -100:100],
    np.s_[[2, 0]],
    np.s_[ROWS, COLUMNS],
    np.s_[:, ROWS, COLUMNS],
    np.s_[ROWS, :, COLUMNS],
    np.s_[ROWS, None, COLUMNS],
    np.s_[ARRAY % 7 == 0],
    np.s_[:, ARRAY[0] % 3 == 0],
    np.s_[ARRAY[:, :, 0] > 40, 1:],
    np.s_[True],
    np.s_[False],
    np.s_[[]],
    np.s_[()],
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_reading_and_writing_agree_with_numpy(key):
    tensor, expected = torch.tensor(ARRAY), ARRAY.copy()
    assert (tensor[key].shape, tensor[key].tolist()) == (ARRAY[key].shape, ARRAY[key].tolist())
    tensor[key] = -tensor[key]
    expected[key] = -expected[key]
    assert tensor.tolist() == expected.tolist()
    tensor[key] = expected[key] = 7
    assert tensor.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (3, IndexError),
        ((0, 0, 0, 0), IndexError),
        ([0, 3], IndexError),
        (([0, 1], [0, 1, 2]), IndexError),
        (1.0, IndexError),
        (torch.tensor([0.0]), IndexError),
        (torch.ones(4, dtype=torch.bool), IndexError),
        (np.s_[::-1], ValueError),
    ],
    ids=str,
)
def test_a_bad_key_is_refused_before_anything_is_written(key, error):
    tensor = torch.tensor(ARRAY)
    with pytest.raises(error):
        tensor[key]
    with pytest.raises(error):
        tensor[key] = -1
    assert tensor.tolist() == ARRAY.tolist()
