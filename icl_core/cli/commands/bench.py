"""`icltune bench`."""

from icl_core.cli import benches
from icl_core.cli.main import ModuleGroup

command = ModuleGroup("bench", package=benches, help="Measure the figures that the docs report.")
