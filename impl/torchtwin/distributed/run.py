"""PyTorch's module behind `torchrun`. Here it is `torchtwin run --nproc-per-node`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

__all__ = ["main"]


def main(args: Sequence[str] | None = None) -> None:
    from torchtwin._scripts.launcher import launch

    if status := launch(sys.argv[1:] if args is None else args):
        sys.exit(status)


if __name__ == "__main__":
    main()
