"""llama.cpp as a peer: a Llama of transformers is written as a GGUF file, and run through llama.cpp's C library."""

import ctypes
import ctypes.util
import os
import shutil
import tempfile
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from .workload import Peer


def peer(kind: str) -> Peer:
    """Replaces `model`, a `decoding.Decoder`. `kind` is the type of its weights, such as Q4_0; the head has Q8_0."""

    def convert(scope: dict[str, Any]) -> None:
        scope["model"] = _Decoder(scope["model"].model, kind, scope["torch"].get_num_threads())

    return Peer("llama.cpp", convert)


class _Record(ctypes.Structure):
    """Room for any struct that the library hands out and takes back. Their fields change between versions."""

    _fields_ = (("words", c_void_p * 128),)


# The result, then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "supports_gpu_offload": (c_bool,),
    "model_default_params": (_Record,),
    "context_default_params": (_Record,),
    "model_load_from_file": (c_void_p, c_char_p, _Record),
    "init_from_model": (c_void_p, c_void_p, _Record),
    "set_n_threads": (None, c_void_p, c_int32, c_int32),
    "get_memory": (c_void_p, c_void_p),
    "memory_clear": (None, c_void_p, c_bool),
    "batch_get_one": (_Record, POINTER(c_int32), c_int32),
    "decode": (c_int32, c_void_p, _Record),
    "get_logits_ith": (POINTER(c_float), c_void_p, c_int32),
}


def _library() -> Any:
    """The one that `LLAMA_LIBRARY` names, or that was installed with the `llama-cli` on the path, or the system's."""
    program = shutil.which("llama-cli")
    beside = [*Path(program).resolve().parents[1].glob("[bl]i[nb]/libllama.*")] if program else []
    path = os.environ.get("LLAMA_LIBRARY") or min(beside, default=None) or ctypes.util.find_library("llama")
    if not path:
        raise ImportError("its library is not installed")
    library = ctypes.CDLL(str(path))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"llama_{name}")
        function.restype, function.argtypes = result, arguments
    library.llama_backend_init()
    if library.llama_supports_gpu_offload():
        raise RuntimeError("this build would run on a GPU")
    return library


class _Decoder:
    def __init__(self, model: Any, kind: str, threads: int) -> None:
        self._library = library = _library()
        self._vocabulary = model.config.vocab_size
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.gguf")
            _write(path, model, kind)
            loaded = library.llama_model_load_from_file(bytes(path), library.llama_model_default_params())
        self._context = loaded and library.llama_init_from_model(loaded, library.llama_context_default_params())
        if not self._context:
            raise RuntimeError("it could not load the model")
        library.llama_set_n_threads(self._context, threads, threads)

    def logits(self, prompt: Any) -> Any:
        self._library.llama_memory_clear(self._library.llama_get_memory(self._context), False)
        return self._feed(prompt[0].tolist())

    def generate(self, prompt: Any, count: int) -> list[int]:
        tokens = [int(self.logits(prompt).argmax())]
        while len(tokens) < count:
            tokens.append(int(self._feed(tokens[-1:]).argmax()))
        return tokens

    def _feed(self, tokens: list[int]) -> Any:
        array = (c_int32 * len(tokens))(*tokens)
        if status := self._library.llama_decode(self._context, self._library.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError(f"decoding failed with status {status}")
        return np.ctypeslib.as_array(self._library.llama_get_logits_ith(self._context, -1), (self._vocabulary,))


def _write(path: Path, model: Any, kind: str) -> None:
    """The file has no tokenizer, and the head is the embedding."""
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    head = config.hidden_size // config.num_attention_heads
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # transformers rotates each element of a head's first half with one of the second, and llama.cpp neighbours.
            weight = weight.reshape(-1, 2, head // 2, config.hidden_size).swapaxes(1, 2).reshape(weight.shape)
        stored = gguf.GGMLQuantizationType["F32" if weight.ndim == 1 else "Q8_0" if "embed" in name else kind]
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weight, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
