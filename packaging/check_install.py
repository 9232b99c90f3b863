"""Install icltune as a user would, in a clean environment outside the checkout, and try it there.

python packaging/check_install.py wheel     from a wheel built here (needs the `build` package)
python packaging/check_install.py git       from this repository's git URL, so from its last commit
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from launch import ROOT, create, install_cpu_torch, pip_install, program, say
from smoke import smoke_test


def build_wheel(folder: Path) -> Path:
    # By way of the source archive, so that nothing stale in build/ can reach the wheel.
    subprocess.run([sys.executable, "-m", "build", "--quiet", "--outdir", folder, ROOT], cwd=folder, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install_clean(environment: Path, *requirements: str) -> None:
    options = ("--quiet", "--no-compile")
    say(f"Installing {' '.join(requirements)}")
    create(environment)
    install_cpu_torch(environment, *options)
    pip_install(environment, *options, *requirements)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", choices=["wheel", "git"])
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory(prefix="icltune-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        install_clean(folder / "venv", str(build_wheel(folder)) if source == "wheel" else f"git+{ROOT.as_uri()}")
        smoke_test(program(folder / "venv", "icltune"))


if __name__ == "__main__":
    main()
