"""Correct the motor and sensor set-up, from a preset, a saved set-up or by hand."""

from dataclasses import replace

from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from icl_app.widgets.basics import Banner, Choice, Form, allow, button, card, column, label, row
from icl_app.widgets.number import NumberField
from icl_core.drive.tmc9660.setup import Setup
from icl_core.errors import IclError
from icl_core.library.setups import delete_setup, presets, save_setup, saved_setups
from icl_core.signals import Limits
from icl_core.signals.display import Unit

MILLIOHMS = Unit("mΩ", 1e-3)
SCALING_TIP = (
    "The chip's CURRENT_SCALING_FACTOR. Its default is wrong for most boards, and lets more current flow than stated."
)


class SetupDialog(QDialog):
    def __init__(self, parent: QWidget, setup: Setup, limits: Limits | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Drive set-up")
        self.setup = self._found = setup
        self.limits: Limits | None = None  # those of a saved set-up, to offer in the form
        self._present_limits = limits
        self.source = Choice()
        self.source.setAccessibleName("Start from")
        self.motor_type = Choice({"bldc": "BLDC", "stepper": "Stepper", "dc": "Brushed DC"})
        self.pole_pairs = NumberField(low=1, high=127)
        self.sensor = Choice({"encoder": "ABN encoder", "hall": "Hall sensors", "spi": "SPI encoder"})
        self.counts = NumberField()
        self.scaling = NumberField(low=1, high=65535)
        self.shunt = NumberField(unit=MILLIOHMS, unset="not known")
        self.name = QLineEdit(placeholderText="A name, to use it again")
        self.name.setAccessibleName("Name of the set-up")
        self.delete_button = button("Delete", self._delete, tip="Delete this saved set-up.")
        self.apply_button = button("Apply to the drive", self._apply, "primary")
        self.message = Banner()

        form = Form()
        form.add("Motor type", self.motor_type)
        form.add("Pole pairs", self.pole_pairs, "Half the number of magnet poles; 50 for a 1.8° stepper.")
        form.add("Sensor", self.sensor, "The sensor for commutation and velocity.")
        form.add("Counts per turn", self.counts, "Four times the encoder's lines.")
        form.add("Current scaling", self.scaling, SCALING_TIP)
        form.add("Shunt resistance", self.shunt, "If you know it, the current scaling is computed from it.")
        note = "Changes go to the chip's working memory only, and are undone when you disconnect."
        layout = column(
            card("Start from", row(self.source, self.delete_button)),
            card("Motor and sensor", form, label(note, "small", wrap=True)),
            card("Keep", row(self.name, button("Save", self._save))),
            self.message,
            None,
            row(None, button("Cancel", self.reject), self.apply_button),
        )
        layout.setContentsMargins(16, 16, 16, 16)
        self.setLayout(layout)
        self.setMinimumWidth(460)
        self.source.activated.connect(self._take_source)
        self.shunt.edited.connect(self._enable)
        self._list_sources()
        self._fill(setup)

    def _list_sources(self) -> None:
        options = {("found", ""): "As read from the drive"}
        try:
            options |= {("preset", name): f"Kit motor: {name}" for name in presets()}
            options |= {("saved", name): f"Saved: {name}" for name in saved_setups()}
        except IclError as error:
            self.message.tell(str(error), "error")
        self.source.offer(options)
        self._enable()

    def _take_source(self) -> None:
        kind, name = self.source.value
        self.limits = None
        self.message.clear()
        if kind == "saved":
            saved = saved_setups()[name]
            self.limits = saved.limits
            self.name.setText(name)
            self._fill(saved.setup)
        else:
            self._fill(presets()[name].applied_to(self._found) if kind == "preset" else self._found)

    def _fill(self, setup: Setup) -> None:
        self._shown = setup  # with the Hall wiring, which has no field
        self.motor_type.choose(setup.motor_type)
        self.sensor.choose(setup.sensor)
        self.pole_pairs.si, self.counts.si = setup.pole_pairs, setup.counts_per_turn
        self.scaling.si, self.shunt.si = setup.current_scaling, setup.shunt_ohm or 0.0
        self._enable()

    def _enable(self) -> None:
        allow(self.scaling, "This is computed from the shunt resistance." if self.shunt.si else None)
        allow(self.delete_button, None if self.source.value[0] == "saved" else "Only a saved set-up can be deleted.")

    def _entered(self) -> Setup:
        return replace(
            self._shown,
            motor_type=self.motor_type.value,
            pole_pairs=round(self.pole_pairs.si),
            sensor=self.sensor.value,
            counts_per_turn=round(self.counts.si),
            current_scaling=round(self.scaling.si),
            shunt_ohm=self.shunt.si or None,
        )

    def _apply(self) -> None:
        try:
            self.setup = self._entered()
        except IclError as error:
            self.message.tell(str(error), "error")
        else:
            self.accept()

    def _save(self) -> None:
        name = self.name.text().strip()
        try:
            save_setup(name, self._entered(), self._present_limits)
        except IclError as error:
            self.message.tell(str(error), "error")
        else:
            self.message.tell(f"Saved as {name}{', with the present limits' if self._present_limits else ''}.", "good")
            self._list_sources()

    def _delete(self) -> None:
        delete_setup(self.source.value[1])
        self._list_sources()
