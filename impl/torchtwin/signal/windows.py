"""Window functions."""

from torchtwin._api.windows import *  # noqa: F403
