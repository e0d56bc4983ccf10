"""A writer of logs, from arrays, on the `tensorboard` package, which has only the records and their file."""

from __future__ import annotations

import io
import os
import socket
import time
import wave
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboard.util.tensor_util import make_tensor_proto

from .._names.gaps import gap

_Step = int | None
_Time = float | None


class FileWriter(EventFileWriter):
    def add_summary(self, summary: Any, global_step: _Step = None, walltime: _Time = None) -> None:
        step = None if global_step is None else int(global_step)
        self.add_event(Event(summary=summary, step=step, wall_time=time.time() if walltime is None else walltime))


def hparams(hparam_dict: Mapping[str, Any], metric_dict: Mapping[str, Any], hparam_domain_discrete: Any = None) -> Any:
    """The three summaries that describe an experiment, and the start and end of its run."""
    experiment = api_pb2.Experiment(metric_infos=[{"name": {"tag": tag}} for tag in metric_dict])
    start, end = plugin_data_pb2.SessionStartInfo(), plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
    for name, given in hparam_dict.items():
        if (value := given.item() if hasattr(given, "item") else given) is None:
            continue
        if isinstance(value, int | float):  # As in PyTorch, a bool is stored as a number.
            field, kind = "number_value", api_pb2.DATA_TYPE_FLOAT64
        elif isinstance(value, str):
            field, kind = "string_value", api_pb2.DATA_TYPE_STRING
        else:
            raise ValueError(f"hparams: {name} must be a number, a string or a bool, got a {type(value).__name__}")
        setattr(start.hparams[name], field, value)
        described = experiment.hparam_infos.add(name=name, type=kind)
        if name in (hparam_domain_discrete or ()):
            described.domain_discrete.extend(hparam_domain_discrete[name])

    def summary(tag: str, **part: Any) -> Any:
        content = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**part))
        return Summary(value=[{"tag": tag, "metadata": content}])

    return (
        summary(metadata.EXPERIMENT_TAG, experiment=experiment),
        summary(metadata.SESSION_START_INFO_TAG, session_start_info=start),
        summary(metadata.SESSION_END_INFO_TAG, session_end_info=end),
    )


def _picture(images: Any, axes: str) -> Any:
    """Height × width × channels in uint8. Several images lie in rows of eight."""
    if len(axes) != images.ndim or len(set(axes)) != len(axes) or not {"H", "W"} <= set(axes) <= set("NHWC"):
        raise AssertionError(f"add_image: the axes {axes!r} do not describe a shape of {images.shape}")
    for missing in sorted(set("NC") - set(axes)):
        images, axes = images[..., None], axes + missing
    images = images.transpose([axes.index(axis) for axis in "NHWC"])
    if images.dtype != np.uint8:
        images = (images.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    columns = min(len(images), 8)
    images = np.pad(images, [(0, -len(images) % columns), (0, 0), (0, 0), (0, 0)])
    grid = np.vstack([np.hstack(row) for row in images.reshape(-1, columns, *images.shape[1:])])
    return grid.repeat(3, 2) if grid.shape[2] == 1 else grid


def _histogram(values: Any, bins: Any, max_bins: int | None) -> dict[str, Any]:
    if not values.size:
        raise ValueError("add_histogram: there are no values")
    if isinstance(bins, str) and bins == "tensorflow":
        growing = 1e-12 * 1.1 ** np.arange(774)  # up to 1e20
        bins = np.r_[-growing[::-1], 0, growing]
    counts, edges = np.histogram(values, bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), -(-len(counts) // max_bins))
        counts, edges = np.add.reduceat(counts, starts), np.r_[edges[starts], edges[-1]]
    if not (used := np.flatnonzero(counts)).size:
        raise ValueError("add_histogram: no value lies in a bin")
    # A bucket has only an upper limit, so an empty one comes first.
    buckets = {"bucket": [0, *counts[used[0] : used[-1] + 1].tolist()], "bucket_limit": edges[used[0] : used[-1] + 2]}
    sums = {"num": values.size, "sum": values.sum(), "sum_squares": values @ values}
    return {"min": values.min(), "max": values.max(), **sums, **buckets}


class SummaryWriter:
    def __init__(
        self, logdir: str | None, comment: str, purge_step: _Step, max_queue: int, flush_secs: int, suffix: str
    ) -> None:
        self.logdir = logdir or os.path.join(
            "runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        )
        self._options = max_queue, flush_secs, suffix
        self._files: dict[str, FileWriter] = {}
        file = self.file_writer
        if purge_step is not None:
            file.add_event(Event(step=purge_step, session_log={"status": SessionLog.START}, wall_time=time.time()))

    def _get_file_writer(self, run: str = "") -> FileWriter:
        if run not in self._files:
            self._files[run] = FileWriter(os.path.join(self.logdir, run), *self._options)
        return self._files[run]

    file_writer = property(_get_file_writer)

    def _add(self, step: _Step, walltime: _Time, run: str = "", **value: Any) -> None:
        self._get_file_writer(run).add_summary(Summary(value=[value]), step, walltime)

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        value = float(np.asarray(scalar_value).item())
        if not new_style:
            return self._add(global_step, walltime, tag=tag, simple_value=value)
        tensor = make_tensor_proto(np.array(value, np.float64 if double_precision else np.float32))
        self._add(global_step, walltime, tag=tag, tensor=tensor, metadata={"plugin_data": {"plugin_name": "scalars"}})

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: _Step = None, walltime: _Time = None
    ) -> None:
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}"
            self._add(global_step, walltime, run, tag=main_tag, simple_value=float(np.asarray(value).item()))

    def add_text(self, tag: str, text_string: str, global_step: _Step = None, walltime: _Time = None) -> None:
        tensor, plugin = make_tensor_proto([text_string.encode()]), {"plugin_data": {"plugin_name": "text"}}
        self._add(global_step, walltime, tag=f"{tag}/text_summary", tensor=tensor, metadata=plugin)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: _Step = None,
        bins: Any = "tensorflow",
        walltime: _Time = None,
        max_bins: int | None = None,
    ) -> None:
        self._add(global_step, walltime, tag=tag, histo=_histogram(np.asarray(values, float).ravel(), bins, max_bins))

    def add_image(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None, dataformats: str = "CHW"
    ) -> None:
        from PIL import Image

        pixels = _picture(np.asarray(img_tensor), dataformats.upper())
        Image.fromarray(pixels).save(file := io.BytesIO(), "png")
        image = dict(zip(("height", "width", "colorspace"), pixels.shape), encoded_image_string=file.getvalue())
        self._add(global_step, walltime, tag=tag, image=image)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None, dataformats: str = "NCHW"
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: _Step = None, close: bool = True, walltime: _Time = None
    ) -> None:
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        pictures = []
        for one in figure if isinstance(figure, list) else [figure]:
            (canvas := FigureCanvasAgg(one)).draw()
            pictures.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(one)
        self.add_image(tag, np.stack(pictures), global_step, walltime, "NHWC")

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: _Step = None, sample_rate: int = 44100, walltime: _Time = None
    ) -> None:
        if (samples := np.squeeze(snd_tensor)).ndim != 1:
            raise AssertionError(f"add_audio: needs one channel, got a shape of {samples.shape}")
        with wave.open(file := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
            sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
        facts = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples)}
        audio = {**facts, "encoded_audio_string": file.getvalue(), "content_type": "audio/wav"}
        self._add(global_step, walltime, tag=tag, audio=audio)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: _Step = None,
    ) -> None:
        run = run_name or str(time.time())
        for summary in hparams(hparam_dict, metric_dict, hparam_domain_discrete):
            self._get_file_writer(run).add_summary(summary, global_step)
        for tag, value in metric_dict.items():
            self._add(global_step, None, run, tag=tag, simple_value=float(np.asarray(value).item()))
        self._files.pop(run).close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("add_"):
            raise AttributeError(*gap(f"SummaryWriter.{name}", "It may work with tensorboardX installed.").args)
        return object.__getattribute__(self, name)

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
