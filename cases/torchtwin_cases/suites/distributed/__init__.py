"""The `distributed` suite: programs on several ranks."""
