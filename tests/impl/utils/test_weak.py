import torchtwin as torch
from torchtwin.utils.weak import WeakIdKeyDictionary


def test_equal_tensors_are_two_keys_and_each_goes_when_it_dies():
    first, second = torch.ones(2), torch.ones(2)
    notes = WeakIdKeyDictionary({first: 1})
    notes[second] = 2
    assert (notes[first], notes[second], torch.ones(2) in notes, 3 in notes) == (1, 2, False, False)
    del first
    assert list(notes.values()) == [2]
