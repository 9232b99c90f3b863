"""The launcher, on a tiny project and package indexes in local folders. Nothing here reaches a network."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

LAUNCHER = Path(__file__).parents[2] / "packaging" / "launch.py"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PyPI's torch is the CPU build")

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import os, shutil
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    if os.environ.get("BREAK_THE_BUILD"):
        raise SystemExit("broken on purpose")
    return os.path.basename(shutil.copy("icltune-1-py3-none-any.whl", wheel_directory))
"""
PROGRAM = """
import json, sys
from importlib.metadata import version
def main():
    print(json.dumps({"arguments": sys.argv[1:], "torch": version("torch")}))
    return 3 if "fail" in sys.argv else 0
"""


def write_wheel(folder, name, version, metadata="", files=None):
    info = f"{name}-{version}.dist-info"
    files = {key.format(info=info): text for key, text in (files or {}).items()}
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{key},,\n" for key in files)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for key, text in files.items():
            wheel.writestr(key, text)
    return path


def torch_index(folder, versions):
    page = folder / "torch"
    page.mkdir(parents=True)
    names = [write_wheel(page, "torch", version).name for version in versions]
    (page / "index.html").write_text("<!DOCTYPE html>" + "".join(f'<a href="{name}">{name}</a>' for name in names))
    return folder.as_uri()


class Checkout:
    def __init__(self, folder, configured, pytorch):
        self.root = folder / "my checkout é"
        (self.root / "packaging").mkdir(parents=True)
        shutil.copy(LAUNCHER, self.root / "packaging")
        (self.root / "pyproject.toml").write_text(PYPROJECT)
        (self.root / "backend.py").write_text(BACKEND)
        files = {"program.py": PROGRAM, "{info}/entry_points.txt": "[console_scripts]\nicltune = program:main\n"}
        write_wheel(self.root, "icltune", "1", "Requires-Dist: torch>=2.4\nProvides-Extra: test\n", files)
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")} | {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_CACHE_DIR": "1",
            "PIP_INDEX_URL": torch_index(folder / "configured", configured),
            "ICLTUNE_TORCH_INDEX": torch_index(folder / "pytorch", pytorch),
        }

    def start(self, *arguments, **variables):
        command = [sys.executable, self.root / "packaging" / "launch.py", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        return subprocess.Popen(command, env=self.variables | variables, **pipes)

    def launch(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        out, said = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, out, said)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("launch"), ["2.6.0", "2.5.0+cpu", "2.4.0+cpu"], ["2.9.0+cpu"])
    checkout.first = checkout.launch("demo", "--out", "a folder", PIP_QUIET="1")
    return checkout


def test_arguments_pass_through_and_standard_output_is_the_programs_alone(installed):
    assert json.loads(installed.first.stdout)["arguments"] == ["demo", "--out", "a folder"]
    assert "Installing icltune" in installed.first.stderr


@linux_only
def test_a_cpu_build_from_pips_own_sources_comes_first(installed):
    assert json.loads(installed.first.stdout)["torch"] == "2.5.0+cpu"


def test_a_second_launch_installs_nothing_and_returns_the_programs_status(installed):
    again = installed.launch("fail")
    assert (again.returncode, again.stderr) == (3, "")


def test_a_changed_project_is_installed_again_and_a_failed_update_loses_nothing(installed):
    kept = installed.root / ".venv" / "kept"
    kept.touch()
    (installed.root / "pyproject.toml").write_text(PYPROJECT + "# changed\n")
    failed = installed.launch(BREAK_THE_BUILD="1")
    assert failed.returncode == 1
    assert failed.stderr.splitlines()[-1].startswith("Error: pip could not install")
    retried = installed.launch()
    assert retried.returncode == 0
    assert "Updating" in retried.stderr
    assert kept.exists()


@linux_only
def test_pytorchs_index_is_next_and_two_launches_share_one_install(tmp_path):
    checkout = Checkout(tmp_path, ["2.6.0"], ["2.5.0+cpu"])
    results = [process.communicate() for process in [checkout.start(), checkout.start()]]
    assert [json.loads(out)["torch"] for out, _ in results] == ["2.5.0+cpu"] * 2
    assert sum("Installing icltune" in said for _, said in results) == 1


def test_a_killed_install_starts_again_and_takes_the_standard_torch_if_there_is_no_other(tmp_path):
    checkout = Checkout(tmp_path, ["2.6.0"], [])
    environment = checkout.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (environment / "icltune.stamp").write_text("unfinished")  # as a kill leaves it while pip is being put in
    recovered = checkout.launch()
    assert json.loads(recovered.stdout)["torch"] == "2.6.0"
    assert ("several GB" in recovered.stderr) == (sys.platform == "linux")
