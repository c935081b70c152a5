"""What importing the package costs every command."""

import subprocess
import sys


def test_heavy_libraries_are_imported_only_when_they_are_used():
    code = "import sys, nextstop.assets; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "sklearn", "pooch", "tzfpy"} & set(loaded)
