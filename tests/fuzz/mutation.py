"""Mutations that keep a file's framing whole, so that they get past checksums and parsers to the reader behind.

Each takes the file, a random generator, and `scramble`, which changes bytes blindly. One raises `Unstructured` if
earlier mutations have left it nothing to hold on to.
"""

import contextlib
import copy
import gzip
import io
import json
import pickle
import pickletools
import re
import struct
import zipfile

NUMBERS = [0, 1, -1, 2, 3, 255, 2**31 - 1, 2**31, 2**40, 2**62, 2**63 - 1, 2**63, -(2**63), 10**30, 10**400]
VALUES = [None, True, False, 0.5, -1e308, 1e308, 5e-324, "", " ", "a", "/", "\0", "\ud800", "[z-a]", [], [[]], {}]
PICKLED = [pickle.dumps(value, 2)[2:-1] for value in [*NUMBERS, *VALUES, (), (2**40,), b"", 1j, float("nan")]]
OPCODES = [opcode.code.encode("latin-1") for opcode in pickletools.opcodes if opcode.arg is None]
WORDS = [
    "None",
    "self",
    "()",
    "[]",
    "{}",
    "1",
    "-1",
    "1e999",
    "''",
    "true",
    "int",
    "Enum",
    "NamedTuple",
    "__setstate__",
]


class Unstructured(Exception):
    pass


@contextlib.contextmanager
def parsing():
    try:
        yield
    except Exception:
        raise Unstructured from None


def spliced(parts, fresh, rng):
    """The list with one of its parts dropped, moved, repeated or replaced."""
    if not parts:
        return [fresh]
    at, other = rng.randrange(len(parts)), rng.randrange(len(parts))
    own, foreign, run = parts[at], parts[other], parts[other : other + rng.randrange(2, 20)]
    changes = [[], [fresh], [fresh], [fresh, own], [foreign], [foreign], [foreign, own], [*run, own], [own] * 300]
    return parts[:at] + rng.choice(changes) + parts[at + 1 :]


def pickles(data, rng, scramble):
    """Changes an instruction in a run of pickles, which raw bytes may follow."""
    starts, stream = [], io.BytesIO(data)
    with contextlib.suppress(Exception):
        while True:
            starts += [position for _, _, position in pickletools.genops(stream)]
    if not starts:
        raise Unstructured
    parts = [data[start:end] for start, end in zip(starts, [*starts[1:], len(data)])]
    if rng.random() < 0.5:  # another value in a value's place keeps the stack in step
        values = [at for at, part in enumerate(parts) if part[:1] in b"KMJXNGh)]}c\x88\x89\x8a"] or [0]
        parts[rng.choice(values)] = rng.choice([rng.choice(PICKLED), parts[rng.choice(values)]])
        return b"".join(parts)
    return b"".join(spliced(parts, rng.choice(PICKLED + OPCODES), rng))


def text(data, rng, scramble):
    """Changes a line, a word or a sign."""
    lines = data.splitlines(keepends=True)
    if not lines or rng.random() < 0.3:
        return b"".join(spliced(lines, b"\n", rng))
    at = rng.randrange(len(lines))
    tokens = re.findall(rb'"[^"]*"|\w+|\s+|.', lines[at])
    fresh = rng.choice([rng.choice(WORDS).encode(), *re.findall(rb'"[^"]*"|\w+', rng.choice(lines))])
    lines[at] = b"".join(spliced(tokens, fresh, rng))
    return b"".join(lines)


def archive(data, rng, scramble):
    """Changes one record of a zip file, and packs it again."""
    with parsing(), zipfile.ZipFile(io.BytesIO(data)) as file:
        records = {entry.filename: file.open(entry).read(2**20) for entry in file.infolist()}
        parsed = [name for name in records if name.endswith((".pkl", ".py"))]
        name = rng.choice(parsed if rng.random() < 0.9 else list(records))
    if rng.random() < 0.02:
        del records[name]
    elif name not in parsed or rng.random() < 0.2:
        records[name] = scramble(records[name])
    else:
        records[name] = (text if name.endswith(".py") else pickles)(records[name], rng, scramble)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name, contents in records.items():
            file.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED if rng.random() < 0.05 else None)
    return buffer.getvalue()


def document(data, rng, scramble):
    """Changes one value or key of a JSON document."""
    with parsing():
        root = [json.loads(data)]
    containers, places = [root], []
    for container in containers:
        keys = container if isinstance(container, dict) else range(len(container))
        places += [(container, key) for key in keys]
        containers += [container[key] for key in keys if isinstance(container[key], list | dict)]
    container, key = rng.choice(places)
    alike = [(holder, name) for holder, name in places if type(holder[name]) is type(container[key])]
    holder, name = rng.choice(rng.choice([places, alike]))
    with parsing():
        move = rng.randrange(6)
        if move < 2:
            container[key] = copy.deepcopy(holder[name])
        elif move < 4:
            container[key] = rng.choice(NUMBERS if type(container[key]) is int else NUMBERS + VALUES)
        elif move < 5:
            del container[key]
        elif isinstance(container, list):
            container.append(container[key])
        else:
            container[str(name)] = container.pop(key)
        return json.dumps(root[0], indent=rng.choice([None, None, 0])).encode()


def compressed_document(data, rng, scramble):
    with parsing():
        lines = gzip.decompress(data).splitlines()
        at = rng.randrange(len(lines))
    lines[at] = document(lines[at], rng, scramble).replace(b"\n", b"")
    return gzip.compress(b"\n".join(lines), 1, mtime=0)


def idx(data, rng, scramble):
    """Gives the file another shape, and mostly the length to suit it."""
    shape = [rng.choice([0, 0, 1, 2, 3, 28, 2**31, 2**32 - 1]) for _ in range(rng.choice([0, 1, 2, 3, 3, 3, 4, 255]))]
    length = 1
    for size in shape:
        length = min(length * size, 30_000)
    return struct.pack(f">3sB{len(shape)}I", b"\0\0\x08", len(shape), *shape) + bytes(length)
