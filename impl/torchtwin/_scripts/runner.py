"""Runs a script or a module as `python` would, with the import hook installed."""

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from .._names.module_names import to_ours
from .import_hook import install

_USAGE = """usage: torchtwin run [--nproc-per-node N] [SCRIPT | -m MODULE | -c CODE] [ARGS...]

Run a PyTorch program on torchtwin, or with none, the REPL.
With --nproc-per-node, run it on N ranks of this host, as torchrun does."""


def run(arguments: Sequence[str]) -> int:
    """Become the program that `arguments` name. Its exceptions, `SystemExit` among them, pass through."""
    if arguments and arguments[0] in ("-h", "--help"):
        print(_USAGE)
        return 0
    if not arguments or arguments[0] in ("-c", "-"):
        install()
        os.execv(sys.executable, [sys.executable, *arguments])
    as_module = len(arguments) > 1 and arguments[0] == "-m"
    if arguments[0].startswith("-") and not as_module:
        print(_USAGE, file=sys.stderr)
        return 2
    if not as_module and not os.path.exists(arguments[0]):
        print(f"torchtwin run: there is no file {arguments[0]!r}", file=sys.stderr)
        return 2

    install()
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    # Unlike `run_module`, this leaves the program as `__main__` for its threads and exit handlers.
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    try:
        if as_module:
            _enter(["-m", *arguments[2:]], os.getcwd())
            run_as_main(to_ours(arguments[1]) or arguments[1])
        elif pkgutil.get_importer(arguments[0]) is not None:
            _enter(arguments, os.path.abspath(arguments[0]))
            run_as_main("__main__", alter_argv=False)
        else:
            _enter(arguments, os.path.dirname(os.path.realpath(arguments[0])))
            path = main.__file__ = os.path.abspath(arguments[0])
            main.__loader__ = loader = SourceFileLoader("__main__", path)
            exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        assert error.__traceback__ is not None
        _report_from(error.__traceback__.tb_next)
        raise
    return 0


def _enter(argv: Sequence[str], folder: str) -> None:
    sys.argv[:] = argv
    # The first entry is the launcher's own folder, unless Python was told to add none.
    has_launcher = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
    sys.path[: int(has_launcher)] = [folder]


def _report_from(first_frame: TracebackType | None) -> None:
    """Keep the launcher's frames out of the traceback, while Python itself reports the error and ends the process."""
    hook = sys.excepthook
    sys.excepthook = lambda kind, error, _: hook(kind, error.with_traceback(first_frame), first_frame)
