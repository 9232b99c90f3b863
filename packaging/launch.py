"""Install icltune into `.venv` if that is needed, then run it. Needs only Python 3.15 or later.

python packaging/launch.py                open the app
python packaging/launch.py ARGUMENTS      run `icltune ARGUMENTS`
python packaging/launch.py test [...]     run the tests, without a display; further arguments go to pytest
"""

from __future__ import annotations  # so that an older Python gets as far as the version check

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
STAMP = ENVIRONMENT / "icltune.stamp"  # what was installed, or UNFINISHED while pip is at work
OLDEST_PYTHON = (3, 15)
UNFINISHED = "unfinished"
TORCH_CPU_INDEX = os.environ.get("ICLTUNE_TORCH_INDEX", "https://download.pytorch.org/whl/cpu")
EXIT_INTERRUPTED = 130


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)  # standard output is kept for `--json`


def program(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if sys.platform == "win32" else environment / "bin" / name


def create(environment: Path) -> None:
    venv.create(environment, symlinks=sys.platform != "win32", with_pip=True, prompt="icltune")


def pip_command(environment: Path, *arguments: str) -> list[str]:
    return [str(program(environment, "python")), "-m", "pip", "--disable-pip-version-check", *arguments]


def pip_install(environment: Path, *arguments: str) -> None:
    subprocess.run(pip_command(environment, "install", *arguments), stdout=sys.stderr, check=True)


def torch_versions(environment: Path, *options: str) -> list[str]:
    """The versions of torch that pip can install in this environment, newest first."""
    command = pip_command(environment, "index", "versions", "torch", *options)
    variables = os.environ | {"PIP_QUIET": "0"}  # a pip that is configured to be quiet lists nothing
    listing = subprocess.run(command, env=variables, capture_output=True, errors="replace", check=False).stdout
    found = re.search(r"^Available versions: (.+)$", listing, re.MULTILINE)
    return found[1].strip().split(", ") if found else []


def install_cpu_torch(environment: Path, *options: str) -> None:
    """PyPI's torch for Linux brings several GB of CUDA that icltune has no use for; elsewhere it is a CPU build."""
    present = subprocess.run(pip_command(environment, "show", "torch"), capture_output=True, check=False)
    if sys.platform != "linux" or present.returncode == 0:
        return
    configured = torch_versions(environment)
    if not configured:
        return  # pip is offline, or there is no torch for this Python: the install that follows says which
    source: tuple[str, ...] = ()
    builds = [version for version in configured if version.endswith("+cpu")]
    if not builds:
        source = ("--index-url", TORCH_CPU_INDEX)
        offered = torch_versions(environment, *source, "--retries", "1", "--timeout", "15")
        builds = [version for version in offered if version.endswith("+cpu")]
    if builds:
        # Only torch itself comes from there. What it depends on follows from pip's usual sources.
        pip_install(environment, "--no-deps", *source, *options, f"torch=={builds[0]}")
    else:
        say("No CPU build of torch is on offer, so pip takes the standard build, which is several GB.")


def wait_for_other_launches(descriptor: int) -> None:
    """Lock an open file, so that a second launch does not take a running install for an interrupted one."""
    told = False
    while True:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except (BlockingIOError, PermissionError):
            if not told:
                say("Another launch is installing icltune. Waiting for it.")
            told = True
            time.sleep(0.5)


def installed() -> str | None:
    return STAMP.read_text("ascii") if STAMP.exists() and program(ENVIRONMENT, "python").exists() else None


def start_afresh() -> None:
    """In an order that leaves either no Python or an UNFINISHED stamp, wherever it is interrupted."""
    program(ENVIRONMENT, "python").unlink(missing_ok=True)
    if ENVIRONMENT.exists():
        shutil.rmtree(ENVIRONMENT)
    ENVIRONMENT.mkdir()
    STAMP.write_text(UNFINISHED, "ascii")
    create(ENVIRONMENT)


def is_outdated() -> bool:
    """Whether an earlier launch made the environment with a Python that is now too old."""
    probe = [str(program(ENVIRONMENT, "python")), "-c", f"import sys; sys.exit(sys.version_info < {OLDEST_PYTHON})"]
    return installed() is not None and subprocess.run(probe, check=False).returncode != 0


def install(fingerprint: str) -> None:
    # An interrupted pip can leave half a package that it later takes for a whole one.
    if installed() == UNFINISHED or is_outdated() or not program(ENVIRONMENT, "python").exists():
        say(f"Installing icltune into {ENVIRONMENT}. This happens once and takes a few minutes.")
        start_afresh()
    else:
        say(f"Updating {ENVIRONMENT}.")
        if STAMP.exists():  # an environment that the user made has none, and is not marked for deletion
            STAMP.write_text(UNFINISHED, "ascii")
    try:
        install_cpu_torch(ENVIRONMENT)
        pip_install(ENVIRONMENT, "--editable", f"{ROOT}[test]")
    except subprocess.CalledProcessError as error:
        if error.returncode > 0:  # pip gave up in good order, as it does offline: what is there can stay
            STAMP.write_text("", "ascii")
        sys.exit("Error: pip could not install icltune; its message is above. Run this command again to retry.")
    STAMP.write_text(fingerprint, "ascii")


def ensure_installed() -> None:
    # The folder is part of it because an editable install stops working when the checkout moves.
    fingerprint = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if installed() != fingerprint:
        with (ROOT / ".venv.lock").open("a") as lock:
            wait_for_other_launches(lock.fileno())
            if installed() != fingerprint:
                install(fingerprint)


def hand_over(executable: Path, *arguments: str) -> NoReturn:
    """Let the program see Ctrl-C and kill signals itself: it may have a motor to stop."""
    if sys.platform == "win32":  # exec would return to the prompt at once
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.run([str(executable), *arguments], check=False).returncode)
    os.execv(executable, [str(executable), *arguments])


def run_tests(arguments: list[str]) -> NoReturn:
    python = program(ENVIRONMENT, "python")
    os.chdir(ROOT)
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    # pytest-qt answers a missing system library with a traceback; the app answers with what to install.
    if subprocess.run([python, "-c", "from icl_app.display import start_qt; start_qt()"], check=False).returncode:
        sys.exit(1)
    hand_over(python, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments)


def main(arguments: list[str]) -> NoReturn:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Error: icltune needs Python 3.15 or later, and this is Python {sys.version.split()[0]}.")
    try:
        ensure_installed()
    except KeyboardInterrupt:
        say("Interrupted. Run this command again to install.")
        sys.exit(EXIT_INTERRUPTED)
    except subprocess.CalledProcessError:
        sys.exit("Error: Python cannot make a virtual environment. On Debian, run: sudo apt install python3-venv")
    except OSError as error:
        sys.exit(f"Error: Cannot install into {ENVIRONMENT}: {error.strerror or error}.")
    if arguments[:1] == ["test"]:
        run_tests(arguments[1:])
    hand_over(program(ENVIRONMENT, "icltune"), *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
