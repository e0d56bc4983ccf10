"""Copies of the library with a C++ core of their own, to be instrumented or changed in place of the real one."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_NOT_COUNTED = {
    *("_scripts", "_stand_ins", "_stubs.py", "__main__.py", "memory.py", "weight_only.py", "_rounding.py"),  # ours
    *("_graph", "replay", "_dynamo", "compiler.py"),  # `compile`, which has a target of its own
    "_extensions",  # kernels that only the real torchvision and torchaudio call
    *("hub.py", "_downloads.py"),  # no case uses a network
}

_ADAPTER = """\
import sys
from torchtwin_cases import Adapter
# An editable install finds its modules ahead of the path.
sys.meta_path[:] = [finder for finder in sys.meta_path if "ScikitBuild" not in type(finder).__name__]
sys.path.insert(0, {folder!r})
import torchtwin
assert torchtwin.__file__.startswith({folder!r})

class Copy(Adapter):
    def __init__(self, device=None):
        super().__init__(torchtwin, device)
"""


class Copy:
    def __init__(self, folder, flags=""):
        self.folder, self.flags = Path(folder).resolve(), flags
        self.source, self.objects, self.adapter = (self.folder / name for name in ("impl", "objects", "adapter.py"))

    def refresh(self):
        """Make it equal to the repository's source. A file that is the same keeps its time, and is not compiled."""
        wanted = [ROOT / "CMakeLists.txt", *(ROOT / "impl").rglob("*")]
        wanted = {path.relative_to(ROOT) for path in wanted if path.is_file() and path.suffix not in (".so", ".pyc")}
        for path in self.source.rglob("*"):
            if path.suffix in (".py", ".cpp", ".h") and path.relative_to(self.folder) not in wanted:
                path.unlink()
        for path in wanted:
            copy, text = self.folder / path, (ROOT / path).read_bytes()
            if not copy.exists() or copy.read_bytes() != text:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(text)
        self.adapter.write_text(_ADAPTER.format(folder=str(self.source)))
        options = [
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_CXX_FLAGS={self.flags}",
            f"-DPython_EXECUTABLE={sys.executable}",
        ]
        subprocess.run(["cmake", "-S", self.folder, "-B", self.objects, "-G", "Ninja", *options], check=True)
        if not self.build():
            raise SystemExit(f"the copy in {self.folder} does not compile")

    def build(self):
        """Whether the core compiles."""
        if subprocess.run(["cmake", "--build", self.objects], capture_output=True).returncode:
            return False
        [core] = self.objects.glob("_C*.so")
        (self.source / "torchtwin" / core.name).unlink(missing_ok=True)  # a process may still have it mapped
        shutil.copy(core, self.source / "torchtwin")
        return True


def is_counted(path):
    return set(Path(path).parts).isdisjoint(_NOT_COUNTED)
