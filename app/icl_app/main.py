"""The `icltune` entry point. Qt is imported only to open the window."""

import multiprocessing
import sys


def main() -> None:
    multiprocessing.freeze_support()
    if len(sys.argv) > 1:
        from icl_core.cli.main import cli

        cli(prog_name="icltune")
