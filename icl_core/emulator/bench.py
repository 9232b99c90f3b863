"""The machine on its clock: the motor, its load and supply, and what is due to happen to them."""

import heapq
import math
from collections.abc import Callable
from itertools import count

import numpy as np

from icl_core.emulator import kernel
from icl_core.emulator.board import SPI_COUNTS, Board
from icl_core.emulator.faults import Fault
from icl_core.emulator.memory import NOISE_SAMPLES, Machine, PlantFields
from icl_core.emulator.switches import Switches
from icl_core.sim import physics
from icl_core.sim.rigs import SUPPLY_V, NamedRig

AMBIENT_C = 35.0
_LAYOUT = np.dtype(Machine)  # one object, which numba's dispatcher then recognises at once


class Bench:
    def __init__(self, rig: NamedRig, board: Board, switches: Switches, rng: np.random.Generator) -> None:
        self.machine = Machine()
        self.on_trip: Callable[[], None]
        self.now_s = 0.0  # the machine's own time trails this by less than a PWM period
        self._shared = np.frombuffer(memoryview(self.machine).cast("B"), dtype=_LAYOUT)
        self._shared["noise"] = rng.standard_normal(NOISE_SAMPLES)
        self._agenda: list[tuple[float, int, Callable[[], None]]] = [(math.inf, 0, lambda: None)]
        self._order = count(1)
        self._faults: list[Fault] = []
        self._full_torque_nm = rig.rig.plant.torque_constant_nm_a * rig.limits.max_current_a
        self._encoder_gain = -1.0 if board.reversed_encoder else 1.0
        if switches.hall_only and rig.motor.kind == "bldc":
            self._encoder_gain = 0.0
        self._build(rig, board, rng)
        self._floor_rad = self.machine.bench.low_stop_rad
        self._apply_faults()

    def _build(self, rig: NamedRig, board: Board, rng: np.random.Generator) -> None:
        machine, motor, plant, sensors = self.machine, rig.motor, rig.rig.plant, rig.rig.sensors
        machine.plant = PlantFields(*plant)
        machine.state[:] = physics.at_rest(plant).tolist()
        machine.state[physics.CURRENT] = 0.0
        bench = machine.bench
        bench.pole_pairs, bench.has_hall = motor.pole_pairs, motor.kind == "bldc"
        bench.has_spi, bench.encoder_counts = board.spi, 0.5
        bench.encoder_counts_per_rad = (SPI_COUNTS if board.spi else motor.counts_per_turn) / math.tau
        bench.rotor_phase_rad = rng.uniform(-math.pi, math.pi)
        bench.index_rad = bench.rotor_phase_rad + math.pi  # any angle will do
        bench.power_factor = 1.5 if motor.kind == "bldc" else 1.0
        bench.resistance_ohm, bench.back_emf_v_s_rad = plant.resistance_ohm, plant.back_emf_v_s_rad
        bench.phase_v_per_supply_v = min(plant.voltage_limit_v / SUPPLY_V, 1e6)
        bench.supply_v, bench.capacitance_f, bench.has_chopper = SUPPLY_V, board.capacitance_f, board.chopper
        bench.temperature_c = AMBIENT_C
        weight_nm = abs(plant.gravity_nm) + abs(plant.unbalance_nm)
        brakes_nm = {"none": 0.0, "holds": 2 * (self._full_torque_nm + weight_nm), "slips": 1.05 * weight_nm}
        bench.brake_nm, bench.brake_grip = brakes_nm[board.brake], 1.0
        # With no brake to hold it, a hanging load starts on its lower stop.
        resting = board.brake == "none" and rig.limits.load_can_fall
        bench.low_stop_rad = machine.state[physics.LOAD_POSITION] if resting else -math.inf
        bench.high_stop_rad = math.inf
        bench.current_noise_a, bench.speed_noise_rad_s = sensors.current_noise_a, sensors.speed_noise_rad_s
        bench.speed_noise_time_s = max(sensors.speed_noise_time_s, 1e-9)

    def at(self, time_s: float, action: Callable[[], None]) -> None:
        if time_s < math.inf:
            heapq.heappush(self._agenda, (time_s, next(self._order), action))

    def after(self, delay_s: float, action: Callable[[], None]) -> None:
        self.at(self.now_s + delay_s, action)

    def run_until(self, time_s: float) -> None:
        while self._agenda[0][0] <= time_s:
            due_s, _, action = heapq.heappop(self._agenda)
            self._integrate(due_s)
            action()
        self._integrate(time_s)

    def _integrate(self, time_s: float) -> None:
        while kernel.advance(self._shared, time_s):
            self.now_s = self.machine.time_s
            self.on_trip()
        if time_s > self.now_s:
            self.now_s = time_s

    def suffer(self, fault: Fault) -> None:
        """Begin a fault of the mechanics, the encoder, the supply or the cooling."""
        if fault.kind == "hard-stop":
            self._put_stop_ahead(fault.amount)
        self._faults.append(fault)
        self._apply_faults()
        self.after(fault.lasts_s, lambda: self._recover(fault))

    def _recover(self, fault: Fault) -> None:
        self._faults.remove(fault)
        self._apply_faults()

    def _put_stop_ahead(self, distance_rad: float) -> None:
        state, bench = self.machine.state, self.machine.bench
        here_rad = state[physics.LOAD_POSITION if self.machine.plant.load_inertia_kg_m2 else physics.POSITION]
        if state[physics.SPEED] >= 0:
            bench.high_stop_rad = here_rad + distance_rad
        else:
            bench.low_stop_rad = here_rad - distance_rad

    def _apply_faults(self) -> None:
        bench, sizes = self.machine.bench, {fault.kind: fault.amount for fault in self._faults}
        bench.source_v = sizes.get("over-voltage", sizes.get("under-voltage", SUPPLY_V))
        bench.ambient_c = sizes.get("over-temperature", AMBIENT_C)
        bench.jam_nm = sizes.get("stall", 0.0) * self._full_torque_nm
        counting = 0 if "dead-encoder" in sizes else -1 if "reversed-encoder" in sizes else 1
        bench.encoder_gain = counting * self._encoder_gain
        if "hard-stop" not in sizes:
            bench.low_stop_rad, bench.high_stop_rad = self._floor_rad, math.inf
