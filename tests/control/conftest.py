import pytest

from icl_core.signals import PiGains
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, chirped
from icl_core.sim.rig import Plant, Rig, Sensors


@pytest.fixture(scope="session")
def plain_rig():
    """Inertia 1 and viscous friction 2, so that its response is known in closed form."""
    sensors = Sensors(speed_noise_rad_s=1e-3, current_noise_a=0.02)
    return Rig(Plant(1.0, 1.0, viscous_nm_s_rad=2.0), sensors, PiGains(20.0, 60.0))


@pytest.fixture(scope="session")
def chirp_of():
    return lambda rig, rate_hz=160.0: chirped(rig, rate_hz, FIRST_DEVELOPMENT_SEED).capture


@pytest.fixture(scope="session")
def chirp(plain_rig, chirp_of):
    return chirp_of(plain_rig)
