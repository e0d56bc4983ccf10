import subprocess
import sys
from pathlib import Path


def test_every_reader_takes_its_seeds_and_answers_their_mutations_with_a_result_or_its_own_error(tmp_path):
    command = [sys.executable, Path(__file__).with_name("fuzz.py"), tmp_path, "all", "--mutations", "150"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
