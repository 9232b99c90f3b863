"""Change the chip's settings so that they can always be put back, after a crash too."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import BaseModel, ValidationError

from icl_core.drive.tmc9660.link import Link
from icl_core.drive.tmc9660.parameters import AP, GP, Parameter, by_name
from icl_core.storage import data_dir, replacing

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


class Journal(BaseModel):
    version: Literal[1] = 1
    found: dict[str, int] = {}


class Settings:
    """The values found on the chip go to a journal on disk before they are changed."""

    def __init__(self, link: Link, device: str | None) -> None:
        self._link = link
        self._path = device and data_dir("restore") / f"{hashlib.sha256(device.encode()).hexdigest()[:16]}.json"
        self.found: dict[Parameter, int] = {}

    def remember(self, parameters: Iterable[Parameter]) -> None:
        new = [each for each in parameters if each not in self.found and each not in NEVER_RESTORED]
        if new:
            self.found |= {parameter: self._link.get(parameter) for parameter in new}
            self._save()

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
        self._save()

    def load_journal(self) -> bool:
        """Take up what a crashed program left on this port, and say whether there was anything."""
        if not (self._path and self._path.exists()):
            return False
        try:
            found = {by_name(name): v for name, v in Journal.model_validate_json(self._path.read_bytes()).found.items()}
        except (ValidationError, AttributeError):
            return False
        self.found = {parameter: value for parameter, value in found.items() if parameter not in NEVER_RESTORED}
        return True

    def _save(self) -> None:
        if self._path and self.found:
            journal = Journal(found={parameter.name: value for parameter, value in self.found.items()})
            with replacing(self._path) as scratch:
                scratch.write_text(journal.model_dump_json(), encoding="utf-8")
        elif self._path:
            self._path.unlink(missing_ok=True)
