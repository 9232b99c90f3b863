"""Machines with chosen parameters, so that no test depends on what the weights make of a capture."""

import math
import shutil
import subprocess

import numpy as np
import pytest

from icl_core import Capture, PiGains, identify
from icl_core.bench.firmware.build import STRICT
from icl_core.identification.fitting.parameters import TYPICAL, Parameters
from icl_core.identification.fitting.terms import Wave
from icl_core.identification.machine import Machine
from icl_core.identification.validation import Validation
from icl_core.sim import excitation

EVERY_TERM = {
    "delay": 0.04,
    "coulomb": 0.4,
    "asymmetry": 0.1,
    "breakaway": 0.4,
    "cusp": 0.5,
    "log_load_inertia": math.log(0.5),
    "log_antiresonance": math.log(4.0),
    "backlash": 0.002,
    "load_drag": 0.05,
    "load_gravity": 0.2,
    "inertia": 1.0,
    "viscous": 0.3,
    "offset": 0.2,
    "drag": 0.1,
    "bend": 0.2,
    "viscous_asymmetry": 0.03,
    "spring": 0.3,
    "load_friction": 0.1,
}


@pytest.fixture(scope="session")
def chirp():
    """By formula, and exactly rigid: inertia 2e-3, viscous 0.01, Coulomb 0.3 and offset 0.1."""

    def make(bias_rad_s=0.0, **facts):
        time_s = np.arange(3200) / 200
        speed = 50 * excitation.chirp(time_s, 0.1, 10.0, 2.5).velocity_rad_s + bias_rad_s
        iq_a = 2e-3 * np.gradient(speed, time_s) + 0.01 * speed + 0.3 * np.tanh(speed / 0.5) + 0.1
        position = np.cumsum(speed) / 200 - speed / 400
        return Capture(time_s, speed, iq_a, position_rad=position, **{"gains": PiGains(0.04, 0.2)} | facts)

    return make


@pytest.fixture(scope="session")
def machine_with(chirp):
    """An identification whose machine has every term, changed as asked."""
    bare = identify(chirp())

    def make(coupled=True, waves=True, capture=None, **changes):
        known = identify(capture or bare.captures[0], bare.model)
        unit_rad = known.prompt.position_unit_rad
        every_wave = (
            Wave(6 * unit_rad, False, True, sine=0.1, cosine=-0.05),
            Wave(0.37 * unit_rad, False, True, order_spread=1e-4 * unit_rad, sine=-0.1, cosine=0.2),
            Wave(2 * unit_rad, True, True, sine=0.01, cosine=0.02),
            Wave(0.02 * unit_rad, False, False, means=(0.3, 0.5), sine=0.2, cosine=0.1),
            Wave(0.03 * unit_rad, True, False, means=(0.2, 0.1), sine=0.1, cosine=-0.1),
        )
        values = np.array(Parameters(*TYPICAL)._replace(**EVERY_TERM | changes))
        machine = Machine(known.prompt, values, coupled, every_wave if waves else (), resonant=coupled)
        vars(known).update(learned=machine, validation=Validation(0.2, 0.1, 1.0))
        return known

    return make


@pytest.fixture(scope="session")
def known(machine_with):
    return machine_with()


@pytest.fixture
def _compiler():
    if shutil.which("cc") is None:
        pytest.skip("no C compiler")


@pytest.fixture
def run_c(tmp_path, _compiler):
    """The numbers that a body of `main` prints with SHOW."""

    def run(body, *flags):
        show = '#define SHOW(value) printf("%.9g\\n", (double)(value))'
        includes = '#include "axis.h"\n#include <math.h>\n#include <stdio.h>'
        (tmp_path / "main.c").write_text(f"{includes}\n{show}\nint main(void) {{ {body} return 0; }}\n")
        subprocess.run(["cc", *STRICT, *flags, "main.c", "-o", "main.exe"], cwd=tmp_path, check=True)
        printed = subprocess.run([tmp_path / "main.exe"], capture_output=True, check=True, timeout=60).stdout
        return np.array(printed.split(), float)

    return run
