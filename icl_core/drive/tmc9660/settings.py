"""Change the chip's settings so that they can always be put back, after a crash too."""

from collections.abc import Iterable, Mapping

from icl_core.drive.tmc9660.link import Link
from icl_core.drive.tmc9660.parameters import AP, GP, Parameter

# Putting any of these back could start motion.
NEVER_RESTORED = {
    AP.COMMUTATION_MODE,
    AP.TARGET_TORQUE,
    AP.TARGET_VELOCITY,
    AP.TARGET_POSITION,
    AP.TORQUE_OFFSET,
    AP.VELOCITY_OFFSET,
    AP.RELEASE_BRAKE,
}
FIRST = (AP.MOTOR_TYPE, AP.CURRENT_SCALING_FACTOR)  # they may change ADC inversion and limits in mA
LAST = (GP.HEARTBEAT_MONITORING_TIMEOUT, GP.HEARTBEAT_MONITORING_CONFIG)  # the timeout marks a chip as changed


class Journal:
    """Where the values found outlast a crash. This one keeps nothing."""

    def load(self) -> dict[Parameter, int] | None:
        return None

    def save(self, found: Mapping[Parameter, int]) -> None: ...


class Settings:
    """The values found on the chip go to the journal before they are changed."""

    def __init__(self, link: Link, journal: Journal) -> None:
        self._link, self._journal = link, journal
        self.found: dict[Parameter, int] = {}

    def remember(self, parameters: Iterable[Parameter]) -> None:
        new = [each for each in parameters if each not in self.found and each not in NEVER_RESTORED]
        if new:
            self.found |= {parameter: self._link.get(parameter) for parameter in new}
            self._journal.save(self.found)

    def change(self, values: Mapping[Parameter, float]) -> None:
        """Writes a file, so not for use while the motor is live."""
        self.remember(values)
        for parameter, value in values.items():
            self._link.set(parameter, value)

    def restore(self, only: Iterable[Parameter] | None = None) -> None:
        chosen = [parameter for parameter in only or self.found if parameter in self.found]
        for parameter in sorted(chosen, key=lambda each: (each in LAST) - (each in FIRST)):
            self._link.set(parameter, self.found[parameter])
        self.forget(chosen)

    def forget(self, only: Iterable[Parameter] | None = None) -> None:
        for parameter in list(self.found if only is None else only):
            del self.found[parameter]
        self._journal.save(self.found)

    def load_journal(self) -> bool:
        """Take up what a crashed program left on this port, and say whether there was anything."""
        found = self._journal.load()
        self.found = {parameter: value for parameter, value in (found or {}).items() if parameter not in NEVER_RESTORED}
        return found is not None
