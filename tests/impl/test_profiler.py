import gzip
import json

import pytest

import torchtwin as torch
from torchtwin.profiler import profile, record_function, schedule, tensorboard_trace_handler


def test_events_nest_and_backward_is_among_them():
    layer = torch.nn.Linear(3, 2)
    with profile(record_shapes=True, with_flops=True, profile_memory=True, with_stack=True) as session:
        with record_function("forward"):
            y = layer(torch.ones(4, 3))
        y.sum().backward()
    events = {event.name: event for event in session.events()}
    linear, label = events["aten::linear"], events["forward"]
    assert linear.cpu_parent is label
    assert (linear.input_shapes, linear.flops, linear.cpu_memory_usage) == ([[4, 3], [2, 3], [2]], 48, 32)
    assert any(__file__ in frame for frame in linear.stack)
    assert events["aten::mm"].cpu_parent.name == "AddmmBackward0"
    assert 0 < label.self_cpu_time_total < label.cpu_time_total


def test_the_table_sums_sorts_and_cuts():
    x = torch.ones(2)
    with torch.autograd.profiler.profile() as session:
        (x + 1 + 1 + 1).sin()
    rows = session.key_averages().table(sort_by="count", row_limit=1).splitlines()
    assert (len(rows), rows[3].split()[0], rows[3].split()[-1]) == (6, "aten::add", "3")


def test_a_schedule_records_its_active_steps_into_traces(tmp_path):
    handler = tensorboard_trace_handler(tmp_path, "worker", use_gzip=True)
    with profile(schedule=schedule(wait=1, warmup=1, active=2, repeat=2), on_trace_ready=handler) as session:
        for _ in range(12):
            torch.ones(1)
            session.step()
    traces = [json.loads(gzip.decompress(path.read_bytes()))["traceEvents"] for path in sorted(tmp_path.iterdir())]
    expected = [[f"ProfilerStep#{i}", "aten::ones", f"ProfilerStep#{i + 1}", "aten::ones"] for i in (2, 6)]
    assert [[event["name"] for event in trace] for trace in traces] == expected


def test_an_error_passes_through_and_ends_its_event():
    with profile() as session:
        with pytest.raises(RuntimeError, match="shape"):
            torch.ones(2).view(3)
        torch.ones(1)
    assert all(event.cpu_parent is None for event in session.events())


def test_a_disabled_profiler_records_nothing():
    with torch.autograd.profiler.profile(enabled=False) as nothing, record_function("unseen"):
        assert nothing is None


def test_events_can_be_made_and_summed_by_hand():
    from torchtwin.autograd.profiler_util import FunctionEvent, FunctionEventAvg

    total = FunctionEventAvg().add(FunctionEvent(0, "load", 1, 2, 6)).add(FunctionEvent(1, "load", 1, 7, 9))
    assert (total.key, total.count, total.self_cpu_time_total, total.cpu_time) == ("load", 2, 6, 3)
