"""torchvision's reading and writing of image files, through Pillow."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.vision._decoding import decode
from torchtwin.vision._pillow import image_module

from .defining import op


def _bytes(name: str, data: Tensor) -> bytes:
    if data.dtype != torch.uint8 or data.dim() != 1:
        raise RuntimeError(f"{name}: needs a vector of uint8, got {data.dtype} of shape {tuple(data.shape)}")
    return data.numpy().tobytes()


def _tensor(data: bytes) -> Tensor:
    return torch.from_numpy(np.frombuffer(bytearray(data), np.uint8))


@op("image::read_file")
def read_file(filename: str) -> Tensor:
    try:
        data = Path(filename).read_bytes()
    except OSError as error:
        raise RuntimeError(f"read_file: {error}") from error
    if not data:
        raise RuntimeError(f"read_file: {filename} is empty")
    return _tensor(data)


@op("image::write_file")
def write_file(filename: str, data: Tensor) -> None:
    try:
        Path(filename).write_bytes(_bytes("write_file", data))
    except OSError as error:
        raise RuntimeError(f"write_file: {error}") from error


@op("image::decode_image")
def decode_image(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    return decode(
        io.BytesIO(_bytes("decode_image", data)), mode, apply_exif_orientation, ("JPEG", "PNG", "GIF", "WEBP")
    )


@op("image::decode_png")
def decode_png(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    return decode(io.BytesIO(_bytes("decode_png", data)), mode, apply_exif_orientation, ("PNG",))


@op("image::decode_jpeg")
def decode_jpeg(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    return decode(io.BytesIO(_bytes("decode_jpeg", data)), mode, apply_exif_orientation, ("JPEG",))


@op("image::decode_webp")
def decode_webp(encoded_data: Tensor, mode: int) -> Tensor:
    return decode(io.BytesIO(_bytes("decode_webp", encoded_data)), mode, False, ("WEBP",))


@op("image::decode_gif")
def decode_gif(encoded_data: Tensor) -> Tensor:
    return decode(io.BytesIO(_bytes("decode_gif", encoded_data)), 0, False, ("GIF",))


def _encode(pixels: Tensor, format: str, **options: Any) -> Tensor:
    if pixels.dtype != torch.uint8 or pixels.dim() != 3 or len(pixels) not in (1, 3):
        raise RuntimeError(
            f"encode_{format}: needs uint8 with 1 or 3 channels, got {pixels.dtype} of shape {tuple(pixels.shape)}"
        )
    image_module().fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy()).save(file := io.BytesIO(), format, **options)
    return _tensor(file.getvalue())


@op("image::encode_png")
def encode_png(data: Tensor, compression_level: int) -> Tensor:
    if not 0 <= compression_level <= 9:
        raise RuntimeError(f"encode_png: compression_level is from 0 to 9, got {compression_level}")
    return _encode(data, "png", compress_level=compression_level)


@op("image::encode_jpeg")
def encode_jpeg(data: Tensor, quality: int) -> Tensor:
    return _encode(data, "jpeg", quality=quality)
