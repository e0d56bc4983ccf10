"""An older import path of top-level functions such as `einsum` and `meshgrid`."""

from torchtwin._api.top import *  # noqa: F403
