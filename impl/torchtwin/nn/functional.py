"""The functions behind the layers. Each is declared in its family's file in `torchtwin._ops`, or natively."""

from torchtwin._api.functional import *  # noqa: F403
