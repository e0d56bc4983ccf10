"""Fuzzes our readers. Each must give a result or one of its own errors, within a cap on time and on memory.

FOLDER keeps a corpus for each reader, and in `faults` one file for each kind of fault. Those are tried first in the
next run, and removed once they pass.
"""

import argparse
import contextlib
import gc
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from types import FunctionType

import mutation

SECONDS_PER_FILE, MEMORY = 3, 3 << 30
GUIDED_BY = re.compile("torchtwin|zipfile|tomllib")


class OutOfTime(BaseException):
    pass


def interrupt(*_):
    raise OutOfTime


def fault_in(reader, data):
    """What went wrong in reading the file, and where; None if nothing did."""
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_PER_FILE)
        try:
            reader.read(data)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except (Exception, OutOfTime) as error:
        if isinstance(error, reader.refusals) and not isinstance(error, RecursionError) and 10 < len(str(error)) < 5000:
            return None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name != "interrupt"]
        # TorchScript is a program, which may loop for ever.
        if isinstance(error, OutOfTime) and any(frame.name == "loop" for frame in frames):
            return None
        place = next((frame for frame in reversed(frames) if "/torchtwin" in frame.filename), frames[-1])
        return f"{type(error).__name__}-{Path(place.filename).stem}-{place.name}", f"line {place.lineno}: {error}"[:200]
    return None


def mutated(reader, data, rng, scramble):
    with contextlib.suppress(mutation.Unstructured):
        if rng.random() < 0.85:
            return reader.mutate(data, rng, scramble)
    return scramble(data)


def sow(name, folder):
    from readers import READERS

    for number, seed in enumerate(READERS[name].seeds()):
        (folder / name / f"seed-{number}").write_bytes(seed)


def fuzz(name, folder, seconds, mutations):
    from readers import READERS

    reader, faults = READERS[name], folder / "faults"

    def attempt(data):
        if (fault := fault_in(reader, data)) and not (path := faults / f"{name}-{fault[0]}").exists():
            path.write_bytes(data)
            print(path.name, fault[1], flush=True)

    signal.signal(signal.SIGVTALRM, interrupt)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    seeds = [path.read_bytes() for path in sorted((folder / name).glob("seed-*"))]
    for seed in seeds:
        reader.read(seed)
    for path in list(faults.glob(f"{name}-*")):
        data = path.read_bytes()
        attempt(data)
        if not fault_in(reader, data):
            path.unlink()

    rng = random.Random(name)

    def scramble(data):
        return bytes(mutation.spliced(list(data), rng.randrange(256), rng))

    for _ in range(mutations):
        attempt(mutated(reader, rng.choice(seeds), rng, scramble))
    if seconds:
        import atheris

        # The hook of atheris for imports does not get past the loader of an editable install.
        for found in gc.get_objects():
            if type(found) is FunctionType and GUIDED_BY.match(found.__module__ or ""):
                atheris.instrument_func(found)

        def mutate(data, most, seed):
            return mutated(reader, data, random.Random(seed), lambda part: atheris.Mutate(part, most))[:most]

        limits = [f"-max_total_time={seconds}", "-max_len=65536", "-len_control=0", "-timeout=30"]
        output = [f"-artifact_prefix={faults}/{name}-", "-verbosity=0", "-print_final_stats=1"]
        atheris.Setup([__file__, str(folder / name), *limits, *output], attempt, custom_mutator=mutate)
        atheris.Fuzz()


def in_a_process(function, *args):
    """Whether the function returned. libFuzzer ends its process, and a reader under test may."""
    process = multiprocessing.get_context("fork").Process(target=function, args=args)
    process.start()
    process.join()
    return process.exitcode == 0


def main():
    names = ["zip", "legacy", "torchscript", "idx", "cases", "exports", "expectations", "reports"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("reader", choices=[*names, "all"])
    parser.add_argument("--seconds", type=int, default=0, help="of atheris, for each reader")
    parser.add_argument("--mutations", type=int, default=0, help="seeded ones for each reader, without atheris")
    arguments = parser.parse_args()
    folder, failed = arguments.folder.resolve(), False
    (folder / "faults").mkdir(parents=True, exist_ok=True)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    warnings.simplefilter("ignore")
    # Most readers want a path, and a disk would take most of the time.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        os.chdir(scratch)
        for name in names if arguments.reader == "all" else [arguments.reader]:
            (folder / name).mkdir(exist_ok=True)
            sown = (folder / name / "seed-0").exists() or in_a_process(sow, name, folder)
            ended = sown and in_a_process(fuzz, name, folder, arguments.seconds, arguments.mutations)
            faults = sorted(path.name for path in (folder / "faults").glob(f"{name}-*"))
            print(f"{name}: {len(faults)} faults{'' if ended else ', and the process failed'}", *faults, flush=True)
            failed |= bool(faults) or not ended
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
