"""What is always in view: the device, the motor, the supply, faults and Stop."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QLabel, QSizePolicy

from icl_app.units import Units
from icl_app.widgets.basics import button, explain, label, row, say
lazy from icl_core.workflow.session import Session

STOP_TIP = "Stop the motor and switch it off (Esc). A software stop is no emergency stop."


def chip(tip: str) -> QLabel:
    widget = label(role="chip", tip=tip)
    widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
    widget.setFixedHeight(22)
    return widget


class StatusStrip(QFrame):
    def __init__(self, stop: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("statusStrip")
        self.device = label(role="heading")
        self.device.setMaximumWidth(260)
        self.emulated = chip("No hardware is involved: the chip and the machine are simulated.")
        self.motor = chip("While the motor is live, the drive can make it move.")
        self.motor.setMinimumWidth(104)
        self.readings = label(role="muted", tip="Supply voltage, chip temperature and position from the origin.")
        self.fault = label(role="fault")
        self.fault.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.health = chip("")
        self.stop = button("STOP", stop, tip=STOP_TIP)
        self.stop.setObjectName("stop")
        self.stop.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        layout = row(self.device, self.emulated, self.motor, self.readings, self.health, self.fault, self.stop)
        layout.setStretchFactor(self.fault, 1)
        layout.setContentsMargins(20, 0, 20, 0)
        self.setLayout(layout)
        self.setFixedHeight(56)

    def show_status(self, device: str, session: Session | None, units: Units) -> None:
        self.device.setText(device if session else "No drive connected")
        say(self.emulated, "Emulated" if session and session.source != "measured" else "", "info")
        if session is None:
            for widget in (self.motor, self.health, self.readings):
                say(widget, "")
            self.fault.clear()
            return
        status = session.status
        if not status.connected:
            say(self.motor, "Motor unknown", "warning")
        else:
            say(
                self.motor,
                "● Motor live" if status.motor_live else "○ Motor off",
                "warning" if status.motor_live else "neutral",
            )
        fault = status.fault or ("" if status.connected else "The link to the drive is lost.")
        say(self.health, "Fault" if fault else "No faults", "error" if fault else "good")
        self.fault.setText(self.fault.fontMetrics().elidedText(fault, Qt.TextElideMode.ElideRight, self.fault.width()))
        explain(self.health, fault)
        position = None if status.position_rad is None else status.position_rad / units.distance.si
        readings = {
            "{:.1f} V": status.supply_v,
            "{:.0f} °C": status.temperature_c,
            f"{{:z.1f}} {units.distance.name}": position,
        }
        known = [shape.format(value) for shape, value in readings.items() if value is not None]
        say(self.readings, "   ·   ".join(known) if status.connected else "")
