"""Runs other people's packages on torchtwin, in an environment that never had PyTorch, against PyTorch's answers.

Each file in jobs/ is a plain PyTorch script. Its docstring names the packages, and after a colon, what it does.
"""

import argparse
import ast
import importlib.metadata
import json
import math
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent.resolve()
PINS, DOCS = HERE / "pins.txt", HERE.parents[1] / "docs/scripts.md"
#: Of the largest magnitude in a result.
TOLERANCE = 1e-4
#: For each job that is known to fail, what its error must say, and the reason for the table.
KNOWN_FAILURES = {
    "fvcore_operations": ("jit._get_trace_graph is not implemented", "it reads TorchScript's graph"),
    "torchviz": ("'MeanBackward0', 'TanhBackward0']}, and PyTorch's", "our `linear` has no node for its transpose"),
}
TABLE = re.compile(r"^\| Packages \| Job \|.*?\n\n", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Job:
    name: str
    packages: list[str]
    summary: str

    @property
    def script(self) -> Path:
        return HERE / f"jobs/{self.name}_job.py"

    @property
    def answers(self) -> Path:
        return HERE / f"answers/{self.name}.json"


def all_jobs() -> dict[str, Job]:
    jobs = {}
    for script in sorted(HERE.glob("jobs/*_job.py")):
        packages, _, summary = " ".join(ast.get_docstring(ast.parse(script.read_text())).split()).partition(": ")
        name = script.stem.removesuffix("_job")
        jobs[name] = Job(name, packages.split(", "), summary)
    return jobs


def pins() -> dict[str, str]:
    return dict(re.findall(r"^([\w.-]+)==(\S+)", PINS.read_text(), re.MULTILINE))


def _link(sources: list[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for source in sources:
        (folder / source.name).unlink(missing_ok=True)
        (folder / source.name).symlink_to(source)


def _site_packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "posix_prefix", {"base": environment}))


def prepare(environment: Path) -> None:
    """Makes the environment, gives it the library as this checkout has built it, and enables that."""
    import torchtwin

    python, site = environment / "bin/python", _site_packages(environment)
    if not python.exists():
        venv.create(environment, with_pip=True, symlinks=True)
    parts = [part for part in Path(torchtwin.__file__).parent.iterdir() if part.name != "__pycache__"]
    _link([*parts, Path(torchtwin._C.__file__)], site / "torchtwin")
    (site / "torchtwin.egg-info").write_text(f"Name: torchtwin\nVersion: {importlib.metadata.version('torchtwin')}\n")
    subprocess.run([python, "-m", "torchtwin._scripts.switch", "enable"], check=True, stdout=subprocess.DEVNULL)


def install(environment: Path, jobs: list[Job]) -> None:
    wanted = {"numpy", "threadpoolctl", *(package for job in jobs for package in job.packages)}
    pip = [environment / "bin/python", "-m", "pip"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", "--constraint", PINS, *sorted(wanted)], check=True)
    if (_site_packages(environment) / "torch").exists():
        sys.exit(f"{environment} has PyTorch; remove that folder")


def _build_empty_cuda_libraries(site: Path, folder: Path) -> None:
    """PyPI's torchvision and torchaudio link to CUDA. With these, their kernels for the CPU load beside a CPU build."""
    compiled = [*site.glob("torchvision/*.so"), *site.glob("torchaudio/lib/*.so")]
    listing = subprocess.check_output(["nm", "-D", "--undefined-only", *compiled], text=True) if compiled else ""
    symbols = sorted(set(re.findall(r" U (\w*cuda\w*)", listing, re.IGNORECASE)))
    source = "".join(f"long {symbol}() {{ return 0; }}\n" for symbol in symbols)
    for name in ("libc10_cuda.so", "libtorch_cuda.so", "libcudart.so.13"):
        command = ["cc", "-shared", "-fPIC", "-xc", "-", f"-Wl,-soname,{name},--default-symver", "-o", folder / name]
        subprocess.run(command, input=source, text=True, check=True)


def with_pytorch(environment: Path) -> dict[str, str]:
    """The variables under which the environment's Python gets the PyTorch that this one has, and nothing else of it."""
    pytorch = importlib.metadata.distribution("torch")
    tops = {file.parts[0] for file in pytorch.files} - {".."}
    folder = environment / "pytorch"
    _link([Path(pytorch.locate_file(top)) for top in tops], folder)
    _build_empty_cuda_libraries(_site_packages(environment), folder)
    return {"TORCHTWIN_DISABLE": "1", "PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}


class JobFailed(Exception):
    pass


def run(job: Job, environment: Path, library: str, variables: dict[str, str]) -> dict:
    log = environment / f"{job.name}.{library}.log"
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        results = Path(folder, "results.json")
        command = [environment / "bin/python", job.script, results]
        variables = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"} | variables
        if subprocess.run(command, cwd=folder, env=variables, stdout=output, stderr=output).returncode:
            errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", log.read_text(errors="replace"), re.MULTILINE)
            raise JobFailed(f"{errors[-1] if errors else 'it crashed'}; see {log}")
        report = json.loads(results.read_text())
    if report["library"] != library:
        raise JobFailed(f"it ran on {report['library']}, not on {library}")
    return report["results"]


def difference(ours: dict, theirs: dict) -> float:
    """The largest among the floating-point results, as a share of its result's largest magnitude. Others are equal."""
    if ours.keys() != theirs.keys():
        raise JobFailed(f"the results are {[*ours]}, and PyTorch's {[*theirs]}")
    largest = 0.0
    for name, expected in theirs.items():
        got = ours[name]
        if got == expected:
            continue
        if (got["type"], got["shape"]) != (expected["type"], expected["shape"]) or "float" not in got["type"]:
            raise JobFailed(f"{name} is {got}, and PyTorch's {expected}")
        scale = max(map(abs, filter(math.isfinite, expected["values"])), default=0) or sys.float_info.min
        pairs = zip(got["values"], expected["values"], strict=True)
        shares = [0 if repr(a) == repr(b) else abs(a - b) / scale for a, b in pairs]
        if not all(share <= TOLERANCE for share in shares):
            raise JobFailed(f"{name} differs by {max(shares):.1e}: {got['values']}, and PyTorch's {expected['values']}")
        largest = max(largest, *shares)
    return largest


def row(job: Job, outcome: str) -> str:
    versions = ", ".join(f"{package} {pins()[package]}" for package in job.packages)
    return f"| {versions} | {job.summary} | {outcome} |\n"


def main() -> int:
    known = all_jobs()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "environment", type=lambda path: Path(path).absolute(), help="a folder, which is made if need be"
    )
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(known)}; with none, all run and the docs get the table")
    parser.add_argument("--record", action="store_true", help="run on PyTorch instead, and keep its answers")
    parser.add_argument("--no-install", action="store_true", help="take the packages as they are")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.jobs) - known.keys():
        parser.error(f"there is no job {', '.join(unknown)}")
    jobs, environment = [known[name] for name in arguments.jobs or known], arguments.environment
    prepare(environment)
    if not arguments.no_install:
        install(environment, jobs)

    outcomes, known_failures = {}, {}
    reference = with_pytorch(environment) if arguments.record else {}
    for job in jobs:
        start = time.monotonic()
        try:
            if arguments.record:
                results = run(job, environment, "torch", reference)
                lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items())
                job.answers.write_text(f"{{\n{lines}\n}}\n")
                outcomes[job.name] = "recorded"
            else:
                largest = difference(run(job, environment, "torchtwin", {}), json.loads(job.answers.read_text()))
                outcomes[job.name] = f"{largest:.0e}".replace("e-0", "e-") if largest else "0"
            print(f"{job.name}: {outcomes[job.name]} ({time.monotonic() - start:.0f} s)", flush=True)
        except JobFailed as failure:
            print(f"{job.name} FAILED: {failure}", flush=True)
            if job.name in KNOWN_FAILURES and KNOWN_FAILURES[job.name][0] in str(failure):
                known_failures[job.name] = f"**fails**: {KNOWN_FAILURES[job.name][1]}"
    if not arguments.jobs and not arguments.record:
        rows = "".join(row(job, (outcomes | known_failures).get(job.name, "**fails**")) for job in jobs)
        DOCS.write_text(
            TABLE.sub(lambda _: f"| Packages | Job | Difference |\n|---|---|--:|\n{rows}\n", DOCS.read_text())
        )
    print(f"{len(outcomes)} of {len(jobs)} jobs {'were recorded' if arguments.record else 'agree with PyTorch'}")
    return len(outcomes) + len(known_failures) != len(jobs)


if __name__ == "__main__":
    sys.exit(main())
