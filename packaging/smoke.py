"""Try an installed or bundled `icltune` program from outside, as a user would."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from launch import say

PATIENCE_S = 600


def require(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"Failed: {what}")
    say(f"ok: {what}")


def smoke_test(icltune: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="icltune-", ignore_cleanup_errors=True) as folder:
        variables = os.environ | {"ICLTUNE_HOME": str(Path(folder, "home")), "QT_QPA_PLATFORM": "offscreen"}
        command: list[str | Path] = [icltune, "demo", "--out", "demo", "--json"]
        ran = subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE, timeout=PATIENCE_S, check=True)
        rmse = json.loads(ran.stdout)["rmse_rad_s"]
        require(rmse["icl"] < rmse["physics"] < rmse["pi"], f"the demo ranks icl < physics < pi: {rmse}")
