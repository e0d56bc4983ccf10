"""Signal processing."""

from torchtwin.signal import windows as windows
