"""A hundred faults in one workspace. `soak.py` says what is done, and what must hold."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from services import ONE_THREAD

# A small file system that only this process sees, so that it can really be filled.
# It must hold the history of every run, which Dagster keeps at about 3 MB each.
ON_A_SMALL_DISK = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
ON_A_SMALL_DISK += ['mount -t tmpfs -o size=768m soak "$0" && exec "$@"']


@pytest.mark.slow
def test_a_hundred_faults_lose_nothing(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.call([*ON_A_SMALL_DISK, disk, "true"]):
        pytest.skip("needs Linux's `unshare`, with user namespaces allowed")
    script = Path(__file__).with_name("soak.py")
    path = os.pathsep.join(filter(None, [str(script.parents[1]), os.environ.get("PYTHONPATH")]))
    options = os.environ.get("NEXTSTOP_SOAK", "").split()  # such as --seed 1 --faults 20
    command = [*ON_A_SMALL_DISK, disk, sys.executable, script, disk, tmp_path / "scratch", *options]
    assert subprocess.call(command, env=os.environ | ONE_THREAD | {"PYTHONPATH": path}) == 0
