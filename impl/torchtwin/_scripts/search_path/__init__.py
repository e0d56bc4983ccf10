"""The folder that makes `torch` ours, for Python and for pip, in any process that has it on its search path.

The folders in absent/ do the same for torchvision and torchaudio, from the end of the path, where real ones hide them.
"""

# The metadata are single .egg-info files: pip refuses to uninstall those, and a wheel may not hold a second .dist-info.
# torch's lists what PyTorch depends on, since packages use those without asking for them.
