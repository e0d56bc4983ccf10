"""`python -m torchtwin script.py [ARGS]` and `python -m torchtwin -m module [ARGS]`."""

import sys

from ._scripts.ranks import run

if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
