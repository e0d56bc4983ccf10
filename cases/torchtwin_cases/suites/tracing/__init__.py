"""Tools that watch a program as it runs: tracers, dispatch modes, the profiler and subclasses."""
