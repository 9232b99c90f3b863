"""Compile an exported header: for this computer, to run it, and for a Cortex-M4F, to weigh it."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

from icl_core.errors import InputError
from icl_core.signals import Array

ARM_COMPILER, ARM_SIZE = "arm-none-eabi-gcc", "arm-none-eabi-size"
CORTEX_M4F = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-Os", "-nostdlib"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-Wshadow", "-Werror"]

# Reads targets as floats. Writes a current for each, and then the seconds that a step took.
_RUNNER = """#include "axis.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int count, char **words)
{
    size_t ticks = (size_t)atol(words[count - 2]), tick;
    float *in = malloc(3 * ticks * sizeof(float)), *out = malloc((ticks + 1) * sizeof(float));
    FILE *targets = fopen("targets", "rb"), *currents = fopen("currents", "wb");
    icl_axis_state state;
    clock_t start;
    if (!in || !out || !targets || !currents || fread(in, 3 * sizeof(float), ticks, targets) != ticks) return 1;
    if (!icl_axis_init(&state, (float)atof(words[count - 1]), in[0])) return 1;
    start = clock();
    for (tick = 0; tick < ticks; tick++) {
        out[tick] = icl_axis_step(&state, in[3 * tick], in[3 * tick + 1], in[3 * tick + 2]);
    }
    out[ticks] = (float)(clock() - start) / (float)CLOCKS_PER_SEC / (float)ticks;
    return fwrite(out, sizeof(float), ticks + 1, currents) != ticks + 1 || fclose(currents);
}
"""
_FIRMWARE = """#include "axis.h"
icl_axis_state state;
bool start(float period_s, float position_rad) { return icl_axis_init(&state, period_s, position_rad); }
float tick(float position_rad, float speed, float change) { return icl_axis_step(&state, position_rad, speed, change); }
"""


class CompiledFilter:
    """The filter of the `axis.h` in a folder."""

    def __init__(self, folder: Path, *flags: str) -> None:
        if (compiler := shutil.which("cc") or shutil.which("gcc")) is None:
            raise InputError("This needs a C compiler, as cc or gcc on the PATH.")
        self._folder, self.step_s = folder, 0.0
        (folder / "runner.c").write_text(_RUNNER, encoding="utf-8")
        subprocess.run([compiler, *STRICT, "-O2", *flags, "runner.c", "-o", "runner.exe"], cwd=folder, check=True)

    def currents_a(self, targets: Array, period_s: float) -> Array:
        """From a fresh state, for rows of position, speed and acceleration. Sets `step_s`."""
        targets.astype(np.float32).tofile(self._folder / "targets")
        subprocess.run([self._folder / "runner.exe", str(len(targets)), str(period_s)], cwd=self._folder, check=True)
        out = np.fromfile(self._folder / "currents", np.float32).astype(np.float64)
        self.step_s = float(out[-1])
        return out[:-1]


def cortex_m4f_bytes(folder: Path) -> tuple[int, int] | None:
    """Flash and state of init and step in the folder's `axis.h`, linked with no library. None without the compiler."""
    if not (shutil.which(ARM_COMPILER) and shutil.which(ARM_SIZE)):
        return None
    (folder / "firmware.c").write_text(_FIRMWARE, encoding="utf-8")
    build = [ARM_COMPILER, *STRICT, *CORTEX_M4F, "-Wl,--entry=tick", "firmware.c", "-o", "firmware.elf"]
    subprocess.run(build, cwd=folder, check=True)
    listing = subprocess.run([ARM_SIZE, "firmware.elf"], cwd=folder, check=True, capture_output=True, text=True).stdout
    code, data, zeroed = map(int, listing.splitlines()[1].split()[:3])
    return code + data, data + zeroed
