"""Build the one-folder application into dist/icltune, and try it. Needs the `build` package.

python packaging/build_app.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from check_install import build_wheel, install_clean
from launch import ROOT, program, say
from smoke import smoke_test

RECIPE = ROOT / "packaging" / "bundle"


def freeze(environment: Path, work: Path, dist: Path) -> Path:
    options: list[str | Path] = ["--noconfirm", "--log-level=WARN", "--workpath", work, "--distpath", dist]
    subprocess.run(
        [program(environment, "pyinstaller"), *options, RECIPE / "icltune.spec"], cwd=environment, check=True
    )
    folder = dist / "icltune"
    if sys.platform == "linux":
        for name in ("icltune.desktop.in", "add-to-menu.sh"):
            shutil.copy(RECIPE / name, folder)
    return folder / program(environment, "icltune").name


def main() -> None:
    # From the wheel in a clean environment: PyInstaller cannot follow an editable install, and bundles what it finds.
    with tempfile.TemporaryDirectory(prefix="icltune-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        install_clean(scratch / "venv", str(build_wheel(scratch)), "pyinstaller>=6.11")
        icltune = freeze(scratch / "venv", scratch / "work", ROOT / "dist")
    smoke_test(icltune, thorough=True)
    say(f"The application is {icltune}. Copy its whole folder.")


if __name__ == "__main__":
    main()
