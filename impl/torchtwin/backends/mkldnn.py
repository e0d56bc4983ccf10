"""oneDNN is not used."""

enabled = True
deterministic = False


def is_available() -> bool:
    return False
