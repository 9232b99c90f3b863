# The PyInstaller recipe. build_app.py runs it, in an environment that holds the installed wheel.
import re
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

sys.path.append(SPECPATH)
from licences import write_licences

OURS = ("icl_core", "icl_app", "icl_resources")
TORCH_TESTS = re.compile(r"torch/(test/|bin/(?!torch_shm_manager))")

analysis = Analysis(
    [str(Path(SPECPATH, "entry.py"))],
    # Commands, API names and pyserial's socket:// handler are all imported by name.
    hiddenimports=[module for package in (*OURS, "serial.urlhandler") for module in collect_submodules(package)],
    datas=[
        *(file for package in OURS for file in collect_data_files(package)),
        *copy_metadata("icltune", recursive=True),  # versions go into exports and diagnostics
    ],
    excludes=["tkinter", "readline", "OpenGL", "PySide6.QtQml", "PySide6.QtQuick"],
    hooksconfig={"matplotlib": {"backends": ["Agg", "svg"]}},
    # numba keys its cache by the source file's path. Inside the archive that path is relative, and the kernels
    # would compile again in every working directory.
    module_collection_mode={"icl_core": "py"},
)
analysis.exclude_system_libraries()  # graphics and font libraries must be the machine's own
for files in (analysis.binaries, analysis.datas):  # 130 MB of torch's own test programs
    files[:] = [file for file in files if not TORCH_TESTS.match(Path(file[0]).as_posix())]

archive = PYZ(analysis.pure)
programs = [EXE(archive, analysis.scripts, exclude_binaries=True, name="icltune", upx=False)]
if sys.platform == "win32":  # where a program either has a console or has none
    programs.append(EXE(archive, analysis.scripts, exclude_binaries=True, name="icltune-app", console=False, upx=False))
folder = COLLECT(*programs, analysis.binaries, analysis.datas, name="icltune", upx=False)

sources = [source for _, source, _ in (*analysis.pure, *analysis.binaries, *analysis.datas) if source]
write_licences(Path(folder.name, "THIRD-PARTY-LICENCES.txt"), sources)
