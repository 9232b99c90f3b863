"""Try an installed or bundled `icltune` program from outside, as a user would.

python packaging/smoke.py dist/icltune/icltune
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from launch import say

PATIENCE_S = 900
READY = "The model is ready"  # in the app's log


def require(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"Failed: {what}")
    say(f"ok: {what}")


class Trial:
    """The program in an empty folder, with an empty home and no display."""

    def __init__(self, icltune: Path, folder: Path) -> None:
        self.icltune, self.folder = icltune.absolute(), folder
        self.variables = os.environ | {"ICLTUNE_HOME": str(folder / "home"), "QT_QPA_PLATFORM": "offscreen"}

    @contextmanager
    def running(self, arguments: str = "") -> Iterator[subprocess.Popen[str]]:
        command = [str(self.icltune), *arguments.split()]
        with subprocess.Popen(command, cwd=self.folder, env=self.variables, stdout=subprocess.PIPE, text=True) as child:
            try:
                yield child
            finally:
                child.kill()

    def run(self, arguments: str) -> str:
        with self.running(arguments) as child:
            printed, _ = child.communicate(timeout=PATIENCE_S)
        require(child.returncode == 0, f"icltune {arguments}")
        return printed

    def commands(self) -> None:
        require("predict" in self.run("--help") and "app" in self.run("bench --help"), "the commands are found")
        rmse = json.loads(self.run("demo --out . --json"))["rmse_rad_s"]
        require(rmse["icl"] < rmse["physics"] < rmse["pi"], f"the demo ranks icl < physics < pi: {rmse}")
        self.run("predict --prompt chirp.csv --target move.csv --out table.mat")
        self.run("export table.mat --prompt chirp.csv --out report.html")  # a helper process, templates and plots
        require("<svg" in (page := (self.folder / "report.html").read_text("utf-8")) or "<img" in page, "it has plots")

    def window(self) -> None:
        log, said, deadline_s = self.folder / "home" / "logs" / "icltune.log", "", time.monotonic() + PATIENCE_S
        with self.running() as app:
            while READY not in said and app.poll() is None and time.monotonic() < deadline_s:
                time.sleep(0.5)
                said = log.read_text("utf-8") if log.exists() else ""
        require(READY in said and "error" not in said.lower(), f"the app opens and loads the model:\n{said.strip()}")

    def streaming(self) -> None:
        """In real time, so it needs a machine that is otherwise idle."""
        with self.running("emulate") as emulator:
            port = emulator.stdout.readline().strip() if emulator.stdout else ""
            limits = "--max-speed 600rpm --max-current 2A --travel unlimited"
            capture = json.loads(self.run(f"capture --port {port} {limits} --duration 6s --out live.csv --json"))
        require(capture["duration_s"] > 5.5, f"the streaming process records a chirp on a port: {capture}")

    def finetuning(self) -> None:
        """Training loads parts of torch that prediction does not."""
        self.run("compare --rig bldc --prompt chirp.csv --method physics --repeats 2 --out runs")
        pairs = " ".join(f"--pair chirp.csv runs/physics-{repeat}.csv" for repeat in (1, 2))
        self.run(f"finetune {pairs} --epochs 1 --out mine.safetensors")


def smoke_test(icltune: Path, *, thorough: bool = False) -> None:
    with tempfile.TemporaryDirectory(prefix="icltune-", ignore_cleanup_errors=True) as folder:
        trial = Trial(icltune, Path(folder))
        trial.commands()
        trial.window()
        if thorough:
            trial.finetuning()
            trial.streaming()


if __name__ == "__main__":
    smoke_test(Path(sys.argv[1]), thorough=True)
