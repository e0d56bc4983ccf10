"""The folder that makes `torch` ours, for Python and for pip, in any process that has it on its search path."""

# The metadata are single .egg-info files: pip refuses to uninstall those, and a wheel may not hold a second .dist-info.
