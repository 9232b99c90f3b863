"""The facts that our own files carry beside their columns."""

import json
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any
from urllib.parse import parse_qsl, urlencode

from pydantic import BaseModel, ConfigDict, ValidationError

from icl_core.errors import InputError
from icl_core.signals import Capture, FeedforwardTable, Notch, PiGains, Profile, Source

VERSION = 1
HEADING = "icltune?"  # starts the name of the CSV column that holds these facts
VARIABLE = "icltune"  # holds them in the other formats
LOAD_TARGET = "load_target_velocity_rad_s"  # the column of a table that tracks the load
_NOTE = "note."
# Stored among the notes, where a release that does not know them still opens the file.
_GAINS = ("gains_position_per_s", "gains_notch_hz", "gains_notch_depth", "gains_notch_width")


class About(BaseModel):
    """Absent facts take the defaults of `Capture` and `FeedforwardTable`."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=(), ser_json_inf_nan="constants")

    version: int = VERSION
    effort_unit: str = "A"
    source: Source = "imported"
    kp_a_s_rad: float | None = None
    ki_a_rad: float | None = None
    current_lag_s: float | None = None
    current_limit_a: float | None = None
    partial: bool = False
    method: str = "imported"
    model_hash: str | None = None
    notes: dict[str, str | int | float] = {}

    @classmethod
    def of(cls, signal: Capture | Profile) -> About:
        facts = {name: getattr(signal, name) for name in cls.model_fields if hasattr(signal, name)}
        if isinstance(signal, Capture):
            facts["notes"] = {key: getattr(note, "item", lambda n=note: n)() for key, note in signal.notes.items()}
            if gains := signal.gains:
                facts |= {"kp_a_s_rad": gains.kp_a_s_rad, "ki_a_rad": gains.ki_a_rad}
                further = [gains.position_per_s, *(astuple(gains.notch) if gains.notch else ())]
                facts["notes"] |= {
                    key: float(value) for key, value in zip(_GAINS, further, strict=False) if value is not None
                }
        return cls(**facts)

    def facts(self) -> dict[str, Any]:
        return {"version": self.version} | self.model_dump(exclude_defaults=True)

    def keywords(self, kind: type[Capture | Profile]) -> dict[str, Any]:
        """The keyword arguments that put these facts back on a signal."""
        if kind is not Capture:
            return self.model_dump(
                include={"effort_unit", "method", "model_hash", "notes"} if kind is FeedforwardTable else set()
            )
        kept = {"effort_unit", "source", "current_lag_s", "current_limit_a", "partial"}
        notes = {key: note for key, note in self.notes.items() if key not in _GAINS}
        return self.model_dump(include=kept) | {"gains": self._gains(), "notes": notes}

    def _gains(self) -> PiGains | None:
        if self.kp_a_s_rad is None or self.ki_a_rad is None:
            return None
        numbers = {key: note for key, note in self.notes.items() if not isinstance(note, str)}
        notch = Notch(*(numbers[key] for key in _GAINS[1:])) if numbers.keys() >= set(_GAINS[1:]) else None
        return PiGains(self.kp_a_s_rad, self.ki_a_rad, notch, numbers.get(_GAINS[0]))

    def heading(self) -> str:
        """A query string: it has no comma, quote or leading sign, so it stays one cell of text."""
        facts = self.facts()
        notes = {_NOTE + key: json.dumps(note) for key, note in facts.pop("notes", {}).items()}
        return HEADING + urlencode(facts | notes)

    @classmethod
    def from_heading(cls, heading: str) -> About:
        facts: dict[str, Any] = {"notes": {}}
        for key, text in parse_qsl(heading[len(HEADING) :]):
            if key.lower().startswith(_NOTE):
                facts["notes"][key[len(_NOTE) :]] = json.loads(text)
            elif key.lower() != "notes":
                facts[key.lower().replace(" ", "_")] = text.lower() if key.lower() == "source" else text
        return validated(cls, facts, VERSION)


def validated[Model: BaseModel](model: type[Model], stored: object, newest_version: int) -> Model:
    """Check stored data against its model. The version comes first, as a newer file may differ anywhere."""
    version = stored.get("version") if isinstance(stored, Mapping) else None
    if str(version).isdecimal() and int(str(version)) > newest_version:
        raise InputError(
            f"It was written by a newer icltune (format {version}; this one reads up to {newest_version}). "
            "Update icltune to open it."
        )
    try:
        return model.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"It is damaged at {'.'.join(map(str, first['loc']))!r}: {first['msg']}.") from error
