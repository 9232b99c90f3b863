import gc

import numpy as np
import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFileDialog, QMessageBox

from icl_app.document import EMULATED
from icl_app.measuring.user import User
from icl_app.widgets.device_form import OTHER_PORT
from icl_app.window import Window
from icl_core.drive.streaming.host import InProcess
from icl_core.drive.tmc9660.link import POLL_S
from icl_core.emulator import Emulator
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, benchmark_case
from icl_core.workflow.session import Session


class Tester(User):
    __test__ = False

    @property
    def states(self):
        return {key: self.window.page_at(key).state().kind for key in self.window.sidebar.steps}

    @property
    def hint(self):
        return self.window.footer.hint.text()

    def connect_emulator(self, rig="bldc"):
        """On the virtual clock, so that a slow machine changes nothing."""
        self.choose("Device", EMULATED + rig)
        if self.page.form.realtime.isChecked():
            self.press("Run in real time")
        self.press("Connect")

    def capture(self, rig="bldc"):
        self.connect_emulator(rig)
        self.press("Next: Capture", "Capture", "Next: Predict")

    def connect_port(self):
        self.choose("Device", OTHER_PORT)
        self.write("Port", "COM7")
        self.press("Connect")

    def state_limits(self):
        self.enter("Maximum speed", 600)
        self.enter("Maximum current", 2)
        self.choose("Travel", "unlimited")
        self.press("Apply limits")

    def start_long_chirp(self):
        """It lasts long enough to be interrupted, even on the virtual clock."""
        self.go("capture")
        self.enter("Duration", 150)
        self.click(self.window.footer.primary.text())
        self.wait(
            lambda: self.page.signals.traces and self.page.live.runs and len(self.page.live.runs["chirp"][0]) > 200
        )

    def open_file(self, path):
        self.window.open_file(path)
        self.settle()


@pytest.fixture(autouse=True)
def _no_dialog_waits_for_ever(qapp):
    seen = []

    def check():
        seen.append(qapp.activeModalWidget())
        if isinstance(seen[-1], QMessageBox | QFileDialog) and seen.count(seen[-1]) > 10:
            seen[-1].reject()
            pytest.fail(f"nobody answered {seen[-1].windowTitle()}")

    timer = QTimer(interval=1000)
    timer.timeout.connect(check)
    timer.start()
    yield
    timer.stop()


@pytest.fixture
def new_user(qtbot):
    """Opens windows. As in the app, garbage is collected only in the GUI thread."""
    users = []

    def launch():
        users.append(Tester(Window()))
        users[-1].window.resize(1366, 740)
        users[-1].window.show()
        users[-1].settle()
        return users[-1]

    gc.disable()
    yield launch
    for user in users:
        user.window.quit_now(keep_unsaved=False)
        user.window.deleteLater()
    qtbot.wait(1)
    gc.collect(1)
    gc.enable()


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def plug_in(monkeypatch):
    """Puts an emulator behind every serial port. The app takes it for a real machine."""

    def plug(*arguments, **options):
        emulator = Emulator(*arguments, **options)

        def open_port(port, **_):
            virtual = emulator.open(timeout=POLL_S)
            return Session(InProcess(virtual, virtual, port), "measured")

        monkeypatch.setattr("icl_app.pages.connect.connect", open_port)
        return emulator

    return plug


@pytest.fixture
def machine(user, plug_in):
    """A drive on a port, checked and ready to move."""
    emulator = plug_in("bldc", "uart")
    user.connect_port()
    user.state_limits()
    user.press("Run the check")
    return emulator


@pytest.fixture(scope="session")
def log_columns():
    capture = benchmark_case(FIRST_DEVELOPMENT_SEED + 7).capture
    return np.column_stack([capture.time_s * 1e3, capture.velocity_rad_s * 600, capture.iq_a / 10])


@pytest.fixture
def write_log(tmp_path, log_columns):
    def write(header="Time [ms];Speed [rpm];Iq (A)", scale=1):
        np.savetxt(tmp_path / "log.csv", log_columns * scale, delimiter=";", header=header, comments="")
        return tmp_path / "log.csv"

    return write


@pytest.fixture
def offline(user, write_log):
    """No drive, and an imported log on the Predict page."""
    user.open_file(write_log())
    user.press("Import")
    return user
