"""In real time on a real port, with the vendor's own client."""

import subprocess
import sys
import time

import psutil
import pytest
import serial
from pytrinamic.connections import SerialTmclInterface
from pytrinamic.evalboards import TMC9660_3PH_eval
from pytrinamic.ic import TMC9660
from pytrinamic.RAMDebug import Channel, RAMDebug, RAMDebug_Trigger

from icl_core.emulator import Fault, served
from icl_core.errors import InputError

AP = TMC9660.ap
RPM = 28.633
needs_terminal = pytest.mark.skipif(sys.platform == "win32", reason="pytrinamic cannot open a socket as a serial port")


def eventually(condition, timeout_s=30.0):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


@needs_terminal
@pytest.mark.parametrize(("link", "module", "device"), [("uart", 1, TMC9660), ("bridge-v3", 3, TMC9660_3PH_eval)])
def test_pytrinamic_spins_the_motor_and_records_a_step(link, module, device):
    with served("bldc", link) as server, SerialTmclInterface(server.port, module_id=module) as connection:
        chip = device(connection)
        chip.set_parameter(AP.COMMUTATION_MODE, 5)
        eventually(lambda: chip.get_parameter(AP.ABN_1_INIT_STATE) == 3)

        recorder = RAMDebug(connection)
        target = Channel.axis_parameter(0, AP.TARGET_VELOCITY.index)
        speed = Channel.axis_parameter(0, AP.ACTUAL_VELOCITY.index)
        speed.signed = True
        recorder.set_channel(target)
        recorder.set_channel(speed)
        recorder.set_sample_count(60)
        recorder.set_divider(250)
        recorder.set_pretrigger_samples(5)
        recorder.set_trigger(target, RAMDebug_Trigger.TRIGGER_RISING_EDGE_SIGNED, 1)
        recorder.start_measurement()
        eventually(lambda: not recorder.is_pretriggering())
        chip.set_parameter(AP.TARGET_VELOCITY, round(200 * RPM))
        eventually(recorder.is_measurement_done)
        targets, speeds = recorder.get_samples()

        assert targets == [0] * 5 + [round(200 * RPM)] * 55
        assert speeds[5] / RPM < 50
        assert speeds[-1] / RPM == pytest.approx(200, rel=0.1)
        assert server.truth().speed_rad_s == pytest.approx(20.9, rel=0.1)


@pytest.mark.parametrize("loopback", [False, True])
def test_the_chip_runs_on_between_clients(loopback):
    def exchange(*requests):
        with serial.serial_for_url(server.port, timeout=10) as port:
            return [port.write(bytes.fromhex(request)) and port.read(9)[2:8].hex() for request in requests]

    with served(loopback=loopback) as server:
        exchange("01 05 06 00 000004d2 e2", "01 05 04 00 00000005 0f", "01 09 03 00 00000001 0e")
        eventually(lambda: not server.truth().powered)
        assert server.truth().switch_offs[0].cause == "heartbeat"
        assert exchange("01 06 06 00 00000000 0d") == ["6406000004d2"]
        server.inject(Fault("unplug"))
        time.sleep(0.3)
        with pytest.raises(serial.SerialException):
            eventually(lambda: not exchange("01 06 06 00 00000000 0d"))


def test_a_wrong_rig_is_reported_to_the_parent():
    with pytest.raises(InputError, match="no rig called"), served("lathe"):
        pass


def test_the_emulator_dies_with_its_parent():
    script = "from icl_core.emulator import served\nwith served():\n    print(flush=True)\n    input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert children
    eventually(lambda: all(map(gone, children)))


def test_the_command_prints_its_port_first_and_idles_quietly():
    script = "from icl_core.cli.main import cli; cli()"
    arguments = ["emulate", "--rig", "slide", "--link", "bridge-v1", "--set", "21=520", "--switch", "U6-clamps"]
    with subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            with serial.serial_for_url(process.stdout.readline().strip(), timeout=10) as port:
                port.write(bytes.fromhex("03 06 15 00 00000000 1e"))
                assert port.read(9).hex(" ") == "02 03 64 06 00 00 02 08 79"
            before_s = sum(psutil.Process(process.pid).cpu_times()[:2])
            time.sleep(0.5)
            assert sum(psutil.Process(process.pid).cpu_times()[:2]) - before_s < 0.1
        finally:
            process.terminate()
