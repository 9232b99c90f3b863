"""The choice of an emulated rig or a serial port, remembered between launches."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from icl_app.document import EMULATED, RIGS, rig_of
from icl_app.settings import Settings
from icl_app.widgets.basics import Choice, Form, check_box
lazy from icl_core.drive.tmc9660.ports import PortInfo

LINKS = {"uart": "Direct UART", "bridge-v3": "Landungsbruecke V3", "bridge-v1": "Landungsbruecke V1"}
BAUD_RATES = (9600, 19200, 38400, 57600, 115200, 230400, 460800, 921600, 1000000)
USUAL_BAUD = 115200
OTHER_PORT = "other"
REAL_TIME_TIP = "Without this, the emulator runs on a virtual clock, as fast as the computer can."


class DeviceForm(QWidget):
    edited = Signal()

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._device, self.link = Choice(), Choice(LINKS)
        self._device.setAccessibleName("Device")
        self._port = QLineEdit(placeholderText="COM7 or /dev/ttyACM0")
        self.baud = Choice({rate: str(rate) for rate in BAUD_RATES})
        self.realtime = check_box("Run in real time", REAL_TIME_TIP, checked=settings.text("realtime") != "no")
        self._form = Form()
        self._form.addRow(self._device)
        self._form.add("Port", self._port)
        self._form.add("Baud rate", self.baud, "For a direct UART. The Landungsbruecke ignores it.")
        self._form.add("Link", self.link, "The link limits how fast setpoints can be streamed.")
        self._form.addRow(self.realtime)
        self.setLayout(self._form)

        self._listed: dict[str, str] = {}
        self.offer([])
        self.choose(settings.text("device"))
        self.link.choose(settings.text("link"))
        self.baud.choose(next((rate for rate in BAUD_RATES if str(rate) == settings.text("baud")), USUAL_BAUD))
        self._device.activated.connect(self._arrange)
        for signal in (self._device.activated, self._port.textEdited):
            signal.connect(self.edited)

    @property
    def device(self) -> str:
        return self._port.text().strip() if self._device.value == OTHER_PORT else self._device.value or ""

    def choose(self, device: str) -> None:
        """A port that is not listed is shown as typed."""
        if device:
            self._device.choose(device if device in self._listed else OTHER_PORT)
            self._port.setText("" if rig_of(device) else device)
        self._arrange()

    def offer(self, ports: list[PortInfo]) -> None:
        listed = {EMULATED + rig: f"Emulator: {name}" for rig, name in RIGS.items()}
        for port in ports:
            listed[port.device] = f"{port.device}: {'Landungsbruecke' if port.is_bridge else port.description}"
        if listed != self._listed:
            chosen, self._listed = self.device, listed
            self._device.offer(listed | {OTHER_PORT: "Another serial port…"})
            self.choose(chosen)

    def remember(self) -> None:
        realtime = "yes" if self.realtime.isChecked() else "no"
        choices = {"device": self.device, "link": self.link.value, "baud": self.baud.value, "realtime": realtime}
        for key, value in choices.items():
            self._settings.setValue(key, value)

    def _arrange(self) -> None:
        emulated = bool(rig_of(self._device.value))
        self._form.setRowVisible(self._port, self._device.value == OTHER_PORT)
        self._form.setRowVisible(self.baud, not emulated)
        self._form.setRowVisible(self.link, emulated)
        self._form.setRowVisible(self.realtime, emulated)
