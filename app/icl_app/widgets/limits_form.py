"""The limits that the user states before anything moves."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from icl_app.units import AMPERES, MILLIMETRES, Units
from icl_app.widgets.basics import Choice, Form, check_box
from icl_app.widgets.number import LARGEST, NumberField
from icl_core.errors import InputError
from icl_core.signals import Limits
from icl_core.signals.display import LINEAR

NOT_STATED = "not stated"


class LimitsForm(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.lead = NumberField(unit=MILLIMETRES, unset="rotary axis")
        self.speed = NumberField(unset=NOT_STATED)
        self.current = NumberField(unit=AMPERES, unset=NOT_STATED)
        self.travel = Choice({None: NOT_STATED, "unlimited": "Unlimited", "limited": "Limited"})
        self.lowest = NumberField(low=-LARGEST, high=0.0)
        self.highest = NumberField()
        tip = "Such a load needs a brake, which must pass a holding test before anything else runs."
        self.can_fall = check_box("The load can fall", tip)
        self._lead_m = 0.0
        self._speed_unit = "rpm"

        self._form = Form()
        self._form.add("Maximum speed", self.speed, "No run goes faster than this.")
        self._form.add("Maximum current", self.current, "The peak of the torque current, PI and feedforward together.")
        self._form.add("Lead per turn", self.lead, "For a linear axis: how far it moves for one turn of the motor.")
        self._form.add(
            "Travel", self.travel, "Choose Unlimited only if the shaft may turn for ever in both directions."
        )
        self._form.add("From", self.lowest, "The lowest position, counted from the origin: zero or negative.")
        self._form.add("To", self.highest, "The highest position, counted from the origin.")
        self._form.addRow(self.can_fall)
        self.setLayout(self._form)

        self.lead.edited.connect(self._keep_millimetres)
        for signal in (
            self.travel.activated,
            self.can_fall.clicked,
            *(each.edited for each in self.findChildren(NumberField)),
        ):
            signal.connect(self._announce)
        self._arrange()

    def limits(self) -> Limits:
        missing = {"maximum speed": self.speed.si, "maximum current": self.current.si, "travel": self.travel.value}
        if names := [name for name, value in missing.items() if not value]:
            listed = " and the ".join(filter(None, [", the ".join(names[:-1]), names[-1]]))
            raise InputError(f"State the {listed}. Nothing moves until you have.")
        travel_rad = (self.lowest.si, self.highest.si) if self.travel.value == "limited" else None
        return Limits(self.speed.si, self.current.si, travel_rad, self.lead.si or None, self.can_fall.isChecked())

    def show_limits(self, limits: Limits | None) -> None:
        self.speed.si, self.current.si = (limits.max_speed_rad_s, limits.max_current_a) if limits else (0.0, 0.0)
        self.lead.si = self._lead_m = (limits and limits.lead_m) or 0.0
        self.travel.choose(limits and ("limited" if limits.travel_rad else "unlimited"))
        self.lowest.si, self.highest.si = (limits and limits.travel_rad) or (0.0, 0.0)
        self.can_fall.setChecked(bool(limits and limits.load_can_fall))
        self._arrange()

    def use_unit(self, speed_unit: str) -> None:
        self._speed_unit = speed_unit
        self._arrange()

    def _keep_millimetres(self) -> None:
        """A corrected lead must not move the ends of a travel that was typed in millimetres."""
        if self._lead_m and self.lead.si:
            for field in (self.lowest, self.highest, *([self.speed] if self._speed_unit == LINEAR else [])):
                field.si *= self._lead_m / self.lead.si
        self._lead_m = self.lead.si

    def _announce(self) -> None:
        self._arrange()
        self.edited.emit()

    def _arrange(self) -> None:
        self.speed.set_unit(Units.of(self._speed_unit, self.lead.si).speed)
        for end in (self.lowest, self.highest):
            end.set_unit(Units.of(LINEAR if self.lead.si else self._speed_unit, self.lead.si).distance)
            self._form.setRowVisible(end, self.travel.value == "limited")
