import os
import pickle
import signal
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler

import pytest

import torchtwin as torch
from torchtwin import multiprocessing

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
FORK = multiprocessing.get_context("fork")


def test_a_write_to_a_tensor_from_a_queue_reaches_the_sender():
    queue, sent = FORK.Queue(), torch.zeros(2, 200_000)
    (child := FORK.Process(target=lambda: queue.get()[0].add_(5))).start()
    queue.put(sent[1])
    for _ in range(20):
        sent[0].add_(1)  # while the queue's thread moves the storage
    child.join()
    assert sent[:, 0].tolist() == [20, 5]


def test_a_small_tensor_arrives_after_its_sender_has_exited():
    queue = FORK.SimpleQueue()
    (child := FORK.Process(target=lambda: [queue.put(torch.ones(size)) for size in (2, 2**19)])).start()
    child.join()
    assert queue.get().tolist() == [1, 1]
    with pytest.raises(OSError, match="must live until"):
        queue.get()


def test_a_storage_has_one_descriptor_however_often_it_arrives():
    before, tensor = len(os.listdir("/dev/fd")), torch.ones(2).share_memory_()
    assert len(os.listdir("/dev/fd")) == before + 1
    assert pickle.loads(ForkingPickler.dumps(tensor)).data_ptr() == tensor.data_ptr()
    assert not pickle.loads(pickle.dumps(tensor)).is_shared()


@pytest.mark.parametrize("size", [2, 1000])
def test_an_array_keeps_its_memory_when_the_tensor_moves(size):
    tensor = torch.ones(size)
    array = tensor.numpy()
    assert tensor.share_memory_().add_(1).is_shared()
    torch.zeros(size)
    assert (array.tolist(), tensor.tolist()) == ([1] * size, [2] * size)


def test_a_spawned_process_ends_with_its_parent():
    source = """if True:
        import time, torchtwin.multiprocessing as mp
        mp.start_processes(lambda rank: (print(flush=True), time.sleep(50)), nprocs=2, start_method="fork")
    """
    with subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        parent.stdout.readline(), parent.stdout.readline()
        parent.send_signal(signal.SIGKILL)
        # The pipes close only when the children have gone too.
        assert b"KeyboardInterrupt" in parent.communicate(timeout=25)[1]
