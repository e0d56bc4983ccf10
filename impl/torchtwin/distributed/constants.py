"""The time for which a group waits unless it is told otherwise."""

from torchtwin.distributed._kinds import default_pg_timeout

__all__ = ["default_pg_timeout"]
