"""A machine, its one chirp and the moves that it is judged on."""

from dataclasses import dataclass

import numpy as np

from icl_core.bench.mechanisms.loop import RATE_HZ, Run, play
from icl_core.bench.mechanisms.machine import KNEE_HZ, Machine, draw_machine
from icl_core.signals import Capture, FeedforwardTable, Profile
from icl_core.sim.excitation import chirp, clock
from icl_core.sim.family import CHIRP_S, benchmark_moves

BAND_HZ = (0.1, 10.0)
MOST_TRAVEL = 0.9  # of what the chirp covered


@dataclass(frozen=True)
class Case:
    machine: Machine
    capture: Capture
    moves: dict[str, Profile]  # each states its position in the capture's frame
    seed: int

    def play(self, move: Profile, table: FeedforwardTable) -> Run:
        """From the start of the move, with the same noise for every table."""
        return play(self.machine, table, float(move.position_rad[0]), self.seed + 1)


def _placed(shape: Profile, machine: Machine, covered_rad: tuple[float, float], place: float) -> Profile:
    """At the machine's speed. With limited travel, slowed where need be, to stay within what the chirp covered."""
    (low_rad, high_rad), scale, travel = covered_rad, machine.speed_rad_s, shape.travel_rad
    if machine.mechanism.limited_travel:
        scale = min(scale, MOST_TRAVEL * (high_rad - low_rad) / float(np.ptp(travel)))
        low_rad, high_rad = low_rad - scale * travel.min(), high_rad - scale * travel.max()
    return Profile(shape.time_s, scale * shape.velocity_rad_s).starting_at(low_rad + place * (high_rad - low_rad))


def mechanism_case(kind: str, seed: int) -> Case:
    machine = draw_machine(kind, seed)
    rng = np.random.default_rng([*kind.encode(), seed])  # so that no two kinds share their moves
    own_seed = int(rng.integers(2**32, 2**62))
    shape = chirp(clock(CHIRP_S, RATE_HZ), *BAND_HZ, KNEE_HZ)
    sweep = Profile(shape.time_s, machine.speed_rad_s * shape.velocity_rad_s)
    capture = play(machine, FeedforwardTable.without_feedforward(sweep), seed=own_seed).capture
    position_rad = np.asarray(capture.position_rad)
    covered_rad = float(position_rad.min()), float(position_rad.max())
    shapes = benchmark_moves(own_seed, RATE_HZ)
    moves = {name: _placed(shape, machine, covered_rad, rng.random()) for name, shape in shapes.items()}
    return Case(machine, capture, moves, own_seed)
