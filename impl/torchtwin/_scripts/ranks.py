"""`torchtwin run` for several ranks: starts them if it is asked to, and has a program that is one join its job."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from .._core.placement import placement
from . import runner

_OPTIONS = ("--nproc", "--nnodes", "--node", "--standalone", "--master", "--rdzv", "--max")


def run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0].startswith(_OPTIONS):
        from .launcher import launch

        return launch(arguments)
    place = placement()
    if place is None or place.size == 1:
        return runner.run(arguments)

    from ..distributed import _installation, _job

    if isinstance(sys.stdout, io.TextIOWrapper):  # whole lines, so that the ranks' do not mix, and none is held back
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    # Joining at once ties the ranks' fates together from their first line. Slurm's tasks may have no MPI to join, and
    # `-c` starts another program in this process.
    is_script = bool(arguments) and arguments[0] not in ("-c", "-")
    if is_script and _installation.has_mpi4py() and place.launcher != "Slurm":
        _job.join_launched(place)
    else:
        os.environ.update(_job.torchrun_variables(place) | os.environ)
    try:
        status = runner.run(arguments)
    except SystemExit as request:
        _job.note_exit(request.code)
        raise
    _job.note_exit(status)
    return status
