"""Install icltune as a user would, in a clean environment outside the checkout, and try it there.

python packaging/check_install.py wheel     from a wheel built here (needs the `build` package)
python packaging/check_install.py git       from this repository's git URL, so from its last commit
"""

import argparse
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from launch import ROOT, create, install_cpu_torch, pip_install, program, say
from smoke import require, smoke_test


def _package_files() -> set[str]:
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["package-dir"]
    return {
        Path(package, file.relative_to(ROOT / folder)).as_posix()
        for package, folder in folders.items()
        for file in (ROOT / folder).rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }


def build_wheel(folder: Path) -> Path:
    # By way of the source archive, so that nothing stale in build/ can reach the wheel.
    subprocess.run([sys.executable, "-m", "build", "--quiet", "--outdir", folder, ROOT], cwd=folder, check=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        missing = _package_files() - set(archive.namelist())
    require(not missing, f"the wheel holds every file of the packages {sorted(missing) or ''}")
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
