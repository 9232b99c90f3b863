"""What a new installation meets: an empty compiler cache, and a console that is not UTF-8."""

import os
import subprocess
import sys

KERNELS = """
from icl_core.jit import compiled

@compiled
def double(x):
    return 2 * x

print(double(1), double(1.5))
"""


def test_compiling_is_announced_once_and_only_the_first_time(tmp_path):
    script = tmp_path / "kernels.py"
    script.write_text(KERNELS)
    first, second = (subprocess.run([sys.executable, script], capture_output=True, text=True) for _ in range(2))
    assert first.stdout == second.stdout == "2 3.0\n"
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")


def test_output_survives_a_windows_code_page(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("time_s,velocity_rad_s,温度\n0,0,20\n1,1,21\n", encoding="utf-8")
    command = [sys.executable, "-c", "from icl_app.main import main; main()", "inspect", log]
    ran = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert rb"\u6e29\u5ea6" in ran.stdout
