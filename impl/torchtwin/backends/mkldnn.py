"""oneDNN is not used."""

from torchtwin._names.lazy import namespace

__all__ = ["deterministic", "enabled", "is_available"]
__getattr__, __dir__ = namespace(__name__)


enabled = True
deterministic = False


def is_available() -> bool:
    return False
