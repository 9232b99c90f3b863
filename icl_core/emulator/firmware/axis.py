"""Parameter mode's behaviour: what a write does, switching on and off, alignment and the protections."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain

from icl_core.emulator import memory as mem
from icl_core.emulator import parameters as ap
from icl_core.emulator.bench import Bench
from icl_core.emulator.board import Board
from icl_core.emulator.firmware import commissioning
from icl_core.emulator.firmware.frames import NOT_AVAILABLE, OK, WRONG_TYPE, WRONG_VALUE
from icl_core.emulator.switches import Switches
from icl_core.emulator.truth import SwitchOff, SwitchOn
from icl_core.sim import physics
from icl_core.sim.rigs import RPM, SUPPLY_V, NamedRig

LONGEST_STEP_S = 2.5e-4
FIRMWARE_TICK_S = 1e-3
RETRY_S = 0.02
INDEX_STEP_S = 2e-3
FORGIVEN_MISALIGNMENT_RAD = math.radians(30)  # what friction leaves; alignment's swing shakes that much out
BLOCKING_ERRORS = ap.SHUTDOWNS | ap.HEARTBEAT_STOPPED | ap.RETRIES_FAILED
UNDOES_ALIGNMENT = frozenset((ap.MOTOR_TYPE, ap.POLE_PAIRS, ap.ABN_STEPS, ap.ABN_DIRECTION, ap.ABN_INIT_METHOD))


class Axis:
    def __init__(self, bench: Bench, rig: NamedRig, board: Board, switches: Switches) -> None:
        self._bench, self._rig, self._switches = bench, rig, switches
        self._machine = bench.machine
        self._loop, self.memory = bench.machine.loop, bench.machine.memory
        self._tuned = commissioning.commissioned(rig, board, switches)
        self._boot_errors = ap.NO_SETTINGS | ap.HALL_ERROR | ap.NO_SCRIPT * (not board.script)
        has_hall = bench.machine.bench.has_hall
        self._has_abn = not (switches.hall_only and has_hall)
        lacking = {ap.OF_HALL: not has_hall, ap.OF_ABN: not self._has_abn, ap.OF_SPI: not board.spi}
        if switches.refuses_unfitted:
            lacking |= {ap.OF_CHOPPER: not board.chopper, ap.OF_BRAKE: board.brake == "none"}
        self.absent = frozenset(chain(ap.OF_ABN_2, ap.OF_STEP_INPUT, *filter(lacking.get, lacking)))
        self._epoch = 0  # counts changes of the power stage, which cancel whatever was under way
        self._gate_fault_until_s = 0.0
        self.switch_ons: list[SwitchOn] = []
        self.switch_offs: list[SwitchOff] = []
        self.on_first_power: Callable[[], None] = lambda: None
        self._writers: dict[int, Callable[[int], int | None]] = {
            ap.COMMUTATION: self._select_commutation,
            ap.TARGET_VELOCITY: self._target_velocity,
            ap.TARGET_TORQUE: self._target_torque,
            ap.TARGET_POSITION: self._target_position,
            ap.TORQUE_OFFSET: self._torque_offset,
            ap.ACTUAL_POSITION: self._set_position,
            ap.RESET_IIT: self._reset_iit,
        }
        bench.on_trip = self._trip

    @property
    def powered(self) -> bool:
        return self._loop.stage >= mem.FORCED

    @property
    def has_setpoint(self) -> bool:
        loop = self._loop
        target = loop.target if loop.regulation == ap.VELOCITY_MODE else loop.target_a
        return bool(loop.offset_a or target or self.memory[ap.VELOCITY_OFFSET] or loop.regulation == ap.POSITION_MODE)

    def boot(self, values: Mapping[int, int], errors: int = 0) -> None:
        """Lose everything, the position and the alignment included, and load these values."""
        self._set_stage(mem.COASTING, "reset")
        mem.clear(self._loop)
        mem.clear(self._machine.debug)
        for number, value in values.items():
            self.memory[number] = value
        bench = self._machine.bench
        if not bench.has_spi:
            bench.encoder_counts = 0.5
        self.memory[ap.ERRORS] = self._boot_errors | errors
        self.memory[ap.STATUS] = ap.ADC_CALIBRATED | ap.FLASH_AVAILABLE | ap.HALL_AVAILABLE * bench.has_hall
        self.memory[ap.STATUS] |= ap.ABN_AVAILABLE * self._has_abn
        self._loop.regulation = ap.STOPPED
        self._configure()

    def leave_stale_targets(self) -> None:
        """As an earlier program might: half the speed limit, and an offset."""
        counts_per_s = self._rig.limits.max_speed_rad_s / 2 * self._machine.bench.encoder_counts_per_rad
        self.memory[ap.TARGET_VELOCITY] = target = round(counts_per_s * ap.VELOCITY_PER_COUNT_S)
        self.memory[ap.TORQUE_OFFSET] = 500
        self._target_velocity(target)
        self._torque_offset(500)

    def read(self, number: int) -> int:
        value = self.memory[number]
        return _signed_24(value) if self._switches.biquad_reads_signed and number in ap.COEFFICIENTS else value

    def write(self, number: int, value: int) -> int:
        """Take a 32-bit value, and return the status."""
        entry = ap.TABLE.get(number)
        if entry is None or not entry.writable:
            return WRONG_TYPE
        lowest, highest, _, _ = entry
        if value >= 2**31 > highest:
            value -= 2**32
        if not lowest <= value <= highest:
            if not self._switches.clamps_silently:
                return WRONG_VALUE
            value = min(max(value, lowest), highest)
        if self._switches.rounds_to_counts and number in ap.MILLIAMPERES:
            ma_per_count = self.memory[ap.CURRENT_SCALING] / 1024
            value = int(int(value / ma_per_count) * ma_per_count)
        needs_power = number in (ap.TARGET_VELOCITY, ap.TARGET_POSITION) or (
            number == ap.TORQUE_OFFSET and self._switches.refuses_offset_while_off
        )
        if needs_power and self.memory[ap.COMMUTATION] <= ap.SHORT_HIGH:
            return WRONG_VALUE
        writer = self._writers.get(number)
        if writer is None:
            return self._write_setting(number, value)
        refusal = writer(value)
        if refusal is None:
            self.memory[number] = value
        return refusal or OK

    def _write_setting(self, number: int, value: int) -> int:
        memory = self.memory
        if number == ap.ERRORS and value & ap.NO_SETTINGS and self._switches.stubborn_flags:
            return WRONG_VALUE
        if number in (ap.STATUS, ap.ERRORS, ap.GATE_ERRORS, ap.ADC_FLAGS):
            self._clear_flags(number, value)
            return OK
        if number == ap.MOTOR_TYPE:
            if memory[ap.COMMUTATION] != ap.OFF:
                return NOT_AVAILABLE
            if self._switches.motor_type_sets_inversion:
                for flag, inverted in zip(ap.ADC_INVERTED, commissioning.ADC_INVERSION.get(value, ()), strict=False):
                    memory[flag] = inverted
        if number == ap.CURRENT_SCALING and self._switches.scaling_rescales_limits:
            for limit in ap.MILLIAMPERES:
                memory[limit] = min(round(memory[limit] * value / memory[number]), ap.TABLE[limit].highest)
        if number in UNDOES_ALIGNMENT and value != memory[number]:
            memory[ap.ABN_INIT_STATE] = ap.INIT_IDLE
        memory[number] = value & 0xFF_FFFF if number in ap.COEFFICIENTS else value
        self._configure()
        if number == ap.IDLE_COASTS and memory[ap.COMMUTATION] == ap.OFF:
            self._set_stage(self._idle_stage(), "host")
        return OK

    def _clear_flags(self, number: int, bits: int) -> None:
        clearable = {ap.STATUS: ap.DEVIATION_STOP | ap.SETTINGS_LOADED, ap.ERRORS: ~ap.PERMANENT_ERRORS}
        self.memory[number] &= ~(bits & clearable.get(number, -1))
        if self._bench.now_s < self._gate_fault_until_s:
            self.memory[ap.GATE_ERRORS] |= ap.OVERCURRENT

    def _configure(self) -> None:
        """Work out the physical meaning of the settings."""
        loop, memory, switches, motor = self._loop, self.memory, self._switches, self._rig.motor
        loop.pwm_period_s = 1 / memory[ap.PWM_FREQUENCY]
        loop.longest_step = int(LONGEST_STEP_S / loop.pwm_period_s)
        loop.direction = -1.0 if memory[ap.MOTOR_DIRECTION] else 1.0
        loop.amperes_per_count = per_count = commissioning.amperes_per_count(memory, switches)
        loop.amperes_per_ma = per_count * 1024 / memory[ap.CURRENT_SCALING]
        loop.full_voltage = commissioning.FULL_VOLTAGE[motor.kind]
        loop.voltage_share = min(memory[ap.VOLTAGE_LIMIT] / loop.full_voltage, 1.0)
        tuned_lag_s = switches.current_lag_s or self._rig.rig.plant.current_lag_s
        loop.current_lag_s = commissioning.current_lag_s(memory, self._tuned, tuned_lag_s)
        loop.kp, loop.ki = (per_count * gain for gain in commissioning.velocity_gains(memory, switches))
        loop.position_kp = memory[ap.POSITION_P] / 256 ** memory[ap.POSITION_NORM_P] / 2**switches.position_shift
        loop.offset_unit, loop.position_ramps = memory[ap.VELOCITY_SCALING], switches.position_ramps
        if switches.velocity_offset_in_rpm:
            loop.offset_unit = commissioning.speed_counts(memory) / 60 * ap.VELOCITY_PER_COUNT_S
        loop.integrator_counts_per_a = 2**switches.output_shift / per_count
        loop.anti_windup, loop.shows_pi = switches.anti_windup, switches.target_torque_shows_pi
        feedforward = memory[ap.ACCELERATION_FF_GAIN] / 16 ** memory[ap.ACCELERATION_FF_SHIFT]
        loop.acceleration_ff = memory[ap.ACCELERATION_FF_ENABLE] * feedforward * per_count
        loop.sums_per_update = switches.sums_per_update
        loop.meter.hold_s, loop.meter.floor_rad_s = switches.meter_hold_s, switches.meter_floor_rad_s
        loop.wired_right = memory[ap.MOTOR_TYPE] == commissioning.MOTOR_TYPES[motor.kind]
        loop.standing_errors = ap.ADC_INPUT_HIGH * switches.stubborn_flags
        if self._machine.bench.has_spi:  # mounted as in ADI's example, where the direction has to be inverted
            loop.encoder_steps = 2 ** memory[ap.SPI_MASK].bit_count()
            loop.encoder_sign = (2 * memory[ap.SPI_DIRECTION] - 1) * (memory[ap.SPI_TRANSFER] == ap.CONTINUOUS)
        else:
            loop.encoder_steps, loop.encoder_sign = max(memory[ap.ABN_STEPS], 1), 1 - 2 * memory[ap.ABN_DIRECTION]
        for biquad, number in ((loop.velocity_filter, ap.VELOCITY_BIQUAD), (loop.torque_filter, ap.TORQUE_BIQUAD)):
            coefficients = [_signed_24(value) / 2**20 for value in memory[number + 1 : number + 6]]
            biquad.a1, biquad.a2, biquad.b0, biquad.b1, biquad.b2 = coefficients if memory[number] else (0, 0, 1, 0, 0)
        self._machine.bench.brake_applied = memory[ap.RELEASE_BRAKE] == memory[ap.INVERT_BRAKE]

    # Targets

    def _regulate(self, mode: int) -> None:
        if mode != self._loop.regulation:
            self._loop.regulation = mode
            self._restart_loop()

    def _restart_loop(self) -> None:
        loop = self._loop
        loop.ramp, loop.error, loop.output_a, loop.ramp_acceleration = loop.velocity, 0.0, 0.0, 0.0
        if not self._switches.integrator_survives:
            loop.integral_a = 0.0

    def _at_next_tick(self, action: Callable[[], None]) -> None:
        """The fourth erratum: some targets wait for the firmware's next millisecond."""
        self._unless_switched(FIRMWARE_TICK_S - self._bench.now_s % FIRMWARE_TICK_S, action)

    def _unless_switched(self, delay_s: float, action: Callable[[], None]) -> None:
        epoch = self._epoch
        self._bench.after(delay_s, lambda: action() if epoch == self._epoch else None)

    def _target_velocity(self, value: int) -> None:
        loop = self._loop
        loop.target = value * self.memory[ap.VELOCITY_SCALING]
        if loop.regulation != ap.VELOCITY_MODE:
            if self.powered:
                self._at_next_tick(partial(self._regulate, ap.VELOCITY_MODE))
            else:
                self._regulate(ap.VELOCITY_MODE)
        if self._switches.target_clears_integrator:
            loop.integral_a = 0.0
        if self._switches.target_restarts_ramp:
            loop.ramp = loop.velocity

    def _target_position(self, _: int) -> None:
        def enter() -> None:
            self._loop.ramp_position = self.memory[ap.ACTUAL_POSITION]
            self._regulate(ap.POSITION_MODE)

        if self._loop.regulation != ap.POSITION_MODE:
            self._at_next_tick(enter)

    def _target_torque(self, value: int) -> None:
        def apply() -> None:
            self._loop.target_a = value * self._loop.amperes_per_ma
            self._regulate(ap.TORQUE_MODE)

        if self.powered:
            self._at_next_tick(apply)
        else:
            apply()

    def _torque_offset(self, value: int) -> None:
        switches = self._switches
        offset_a = value * self._loop.amperes_per_ma * switches.offset_gain
        if switches.offset_delay_s and self.powered:
            self._unless_switched(switches.offset_delay_s, partial(setattr, self._loop, "offset_a", offset_a))
        else:
            self._loop.offset_a = offset_a
        if switches.offset_selects_torque_mode:
            self._regulate(ap.TORQUE_MODE)

    def _set_position(self, value: int) -> None:
        self._loop.position_offset += value - self.memory[ap.ACTUAL_POSITION]

    def _reset_iit(self, _: int) -> None:
        self._loop.iit_a2_ms[:] = [0.0, 0.0]

    def stop_motor(self) -> None:
        """Opcode 3."""
        if self._switches.motor_stop == "ramp":
            self.write(ap.TARGET_VELOCITY, 0)
        elif self._switches.motor_stop == "coast":
            self.write(ap.COMMUTATION, ap.OFF)

    # The power stage

    def _set_stage(self, stage: int, cause: str) -> None:
        aligning = self._loop.stage == mem.FORCED and self._loop.sensor_mode >= ap.ABN
        was_powered, self._loop.stage = self.powered, stage
        self._epoch += 1
        self._loop.awaits_edge = 0
        if self.powered and not was_powered:
            if not self.switch_ons:
                self.on_first_power()
            self.switch_ons.append(SwitchOn(self._bench.now_s, cause))
        elif was_powered and not self.powered:
            speed_rad_s, timeout_s = self._machine.state[physics.SPEED], self.memory[ap.HEARTBEAT_TIMEOUT] / 1000
            self.switch_offs.append(SwitchOff(self._bench.now_s, cause, speed_rad_s, aligning, timeout_s))
        if self.memory[ap.ABN_INIT_STATE] != ap.INIT_DONE:
            self.memory[ap.ABN_INIT_STATE] = ap.INIT_IDLE

    def _idle_stage(self) -> int:
        return mem.COASTING if self.memory[ap.IDLE_COASTS] else mem.SHORTED

    def _switch_off(self, stage: int, cause: str) -> None:
        self._set_stage(stage, cause)
        loop, memory = self._loop, self.memory
        memory[ap.COMMUTATION] = ap.OFF
        loop.ramp = 0.0
        if not self._switches.targets_survive:
            memory[ap.TARGET_VELOCITY] = memory[ap.TARGET_TORQUE] = memory[ap.TORQUE_OFFSET] = 0
            loop.target = loop.target_a = loop.offset_a = 0.0
            loop.regulation = ap.STOPPED

    def _select_commutation(self, mode: int) -> int | None:
        memory = self.memory
        if mode <= ap.SHORT_HIGH:
            self._switch_off(self._idle_stage() if mode == ap.OFF else mem.SHORTED, "host")
            return None
        sensor = {ap.ABN: ap.ABN_AVAILABLE, ap.HALL: ap.HALL_AVAILABLE}.get(mode, 0)
        lacks_spi = mode == ap.SPI and not self._machine.bench.has_spi
        if mode == ap.RESERVED or lacks_spi or memory[ap.STATUS] & sensor != sensor:
            return WRONG_VALUE
        if memory[ap.ERRORS] & BLOCKING_ERRORS or memory[ap.MOTOR_TYPE] == 0:
            return NOT_AVAILABLE
        if mode != memory[ap.COMMUTATION]:
            self._start(mode, "host")
            if self._gate_is_faulty():
                self._unless_switched(FIRMWARE_TICK_S, self._gate_trip)
        return None

    def _start(self, mode: int, cause: str) -> None:
        loop, memory = self._loop, self.memory
        loop.sensor_mode = mode
        self._restart_loop()
        self._set_stage(mem.FORCED if mode < ap.ABN else mem.COMMUTATING, cause)
        loop.field_a, loop.field_rise_a_s = memory[ap.OPENLOOP_CURRENT] * loop.amperes_per_ma, math.inf
        if mode == ap.OPEN_VOLTAGE:
            loop.field_a = memory[ap.OPENLOOP_VOLTAGE] / loop.full_voltage * SUPPLY_V / self._rig.motor.resistance_ohm
        elif mode == ap.SPI and memory[ap.SPI_INIT_METHOD] == ap.STORED_OFFSET:
            loop.angle_offset_rad = memory[ap.SPI_OFFSET] / ap.ELECTRICAL_COUNTS * math.tau
        elif mode == ap.SPI:
            self._force_alignment(shown=False)
        elif mode == ap.ABN and (memory[ap.ABN_INIT_STATE] != ap.INIT_DONE or self._switches.realigns != "never"):
            self._align_abn(shown=memory[ap.ABN_INIT_STATE] != ap.INIT_DONE or self._switches.realigns == "openly")

    def _align_abn(self, *, shown: bool) -> None:
        loop, memory, bench = self._loop, self.memory, self._machine.bench
        if shown:
            memory[ap.ABN_INIT_STATE] = ap.INIT_BUSY
        if memory[ap.ABN_INIT_METHOD] == ap.AT_HALL_EDGE and bench.has_hall:
            loop.awaits_edge = 1
        elif memory[ap.ABN_INIT_METHOD] == ap.AT_INDEX:
            loop.stage, loop.field_rad, loop.field_rise_a_s = mem.FORCED, 0.0, 4 * loop.field_a
            self._seek_index(self._turns_past_index())
        else:
            self._force_alignment(shown=shown)

    def _turns_past_index(self) -> int:
        return math.floor((self._machine.state[physics.POSITION] - self._machine.bench.index_rad) / math.tau)

    def _seek_index(self, turns: int) -> None:
        """Turn open loop until the index pulse, whose electrical angle the chip has stored."""
        if self._turns_past_index() != turns and self._machine.bench.encoder_gain:
            self.finish_alignment(forced=False)
            return
        self._loop.field_rad += self.memory[ap.ABN_INIT_RPM] * RPM * self.memory[ap.POLE_PAIRS] * INDEX_STEP_S
        self._unless_switched(INDEX_STEP_S, partial(self._seek_index, turns))

    def _force_alignment(self, *, shown: bool) -> None:
        """Pull the rotor to a quarter of an electrical turn and then to zero, and believe that it is there."""
        loop, memory = self._loop, self.memory
        duration_s = memory[ap.ABN_INIT_DELAY] / 1000
        loop.stage, loop.field_rad, loop.field_rise_a_s = mem.FORCED, math.pi / 2, 4 * loop.field_a / duration_s

        def settle() -> None:
            loop.field_rad = 0.0
            if shown:
                memory[ap.ABN_INIT_STATE] = ap.INIT_WAIT

        self._unless_switched(0.4 * duration_s, settle)
        self._unless_switched(duration_s, self.finish_alignment)

    def finish_alignment(self, forced: bool = True) -> None:
        loop, bench, memory = self._loop, self._machine.bench, self.memory
        rotor_rad = bench.pole_pairs * self._machine.state[physics.POSITION] + bench.rotor_phase_rad
        missed = forced and abs(math.remainder(rotor_rad, math.tau)) > FORGIVEN_MISALIGNMENT_RAD
        counted_rad = math.tau * memory[ap.POLE_PAIRS] * bench.encoder_counts / loop.encoder_steps
        loop.angle_offset_rad = (0.0 if missed else rotor_rad) - counted_rad
        if loop.sensor_mode == ap.SPI:
            memory[ap.SPI_OFFSET] = commissioning.spi_offset(loop.angle_offset_rad)
        else:
            memory[ap.ABN_INIT_STATE] = ap.INIT_DONE
        if loop.stage == mem.FORCED:
            # The rest is flux, which makes no torque.
            self._machine.state[physics.CURRENT] *= math.sin(loop.field_rad - rotor_rad)
            loop.stage = mem.COMMUTATING
            self._restart_loop()

    # Protections

    def shut_down(self, cause: str, errors: int = 0) -> None:
        """Switch off as DRIVE_FAULT_BEHAVIOUR says, without a ramp."""
        behaviour = self.memory[ap.FAULT_BEHAVIOUR]
        self.memory[ap.ERRORS] |= errors
        self._switch_off(mem.SHORTED if behaviour & 1 else mem.COASTING, cause)
        if behaviour & 2:
            self.write(ap.RELEASE_BRAKE, 0)

    def _trip(self) -> None:
        self.shut_down("temperature" if self.memory[ap.ERRORS] & ap.TOO_HOT else "iit")

    def _gate_is_faulty(self) -> bool:
        """A current sense of the wrong sign drives the current up until the gate driver trips."""
        wanted = commissioning.ADC_INVERSION[commissioning.MOTOR_TYPES[self._rig.motor.kind]]
        inverted = any(self.memory[flag] != right for flag, right in zip(ap.ADC_INVERTED, wanted, strict=False))
        return inverted or self._bench.now_s < self._gate_fault_until_s

    def gate_fault(self, duration_s: float) -> None:
        self._gate_fault_until_s = self._bench.now_s + duration_s
        self.memory[ap.GATE_ERRORS] |= ap.OVERCURRENT
        if self.powered:
            self._gate_trip()

    def _gate_trip(self, retries: int = 0) -> None:
        self.memory[ap.GATE_ERRORS] |= ap.OVERCURRENT
        if retries >= self.memory[ap.FAULT_RETRIES]:
            self.shut_down("gate-fault", ap.RETRIES_FAILED)
            return
        self._set_stage(mem.COASTING, "gate-fault")
        self._unless_switched(RETRY_S, partial(self._retry, retries + 1))

    def _retry(self, attempt: int) -> None:
        self.memory[ap.ERRORS] |= ap.RETRIED
        if self._gate_is_faulty():
            self._gate_trip(attempt)
        else:
            self._start(self.memory[ap.COMMUTATION], "retry")


def _signed_24(value: int) -> int:
    return ((value + 2**23) & 0xFF_FFFF) - 2**23
