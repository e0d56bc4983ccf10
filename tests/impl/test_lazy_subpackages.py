import subprocess
import sys


def test_domains_load_on_first_use():
    script = """
import sys, torchtwin
for name in ("distributions", "vision", "audio", "testing"):
    assert f"torchtwin.{name}" not in sys.modules, name
    assert getattr(torchtwin, name) is sys.modules[f"torchtwin.{name}"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_import_leaves_out_the_slow_modules():
    script = "import sys, torchtwin; assert not {'dataclasses', 'inspect', 'numpy'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", script], check=True)
