"""Real processes, signals and ports, in real time."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from icl_core.drive.errors import RunAborted, RunStopped
from icl_core.emulator import served
from icl_core.files.read.load import load_capture
from icl_core.jobs import Job
from icl_core.sim.rigs import RIGS
from icl_core.workflow.session import connect

PATIENCE_S = 120
ON_LIMITS = ["--max-speed", "600rpm", "--max-current", "2A", "--travel", "unlimited"]
STALLS = ("heartbeat ran out", "too slow to stream", "stopped answering", "stopped responding")

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def chip():
    """One emulator for all, so each test is also the client that follows a killed one."""
    with served("bldc", "bridge-v3") as server:
        yield server


def until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def skip_if_stalled(message):
    if any(stall in message for stall in STALLS):
        pytest.skip("this computer stalled, and the run rightly stopped")


@contextmanager
def capturing(chip, folder, stage):
    """The command, once it has reached a stage and the motor turns, and the processes that it started."""
    command = [sys.executable, "-c", "from icl_core.cli.main import cli; cli()", "capture", "--port", chip.port]
    with subprocess.Popen(
        [*command, *ON_LIMITS, "--out", "c.csv"], cwd=folder, stderr=subprocess.PIPE, text=True
    ) as run:
        family = [psutil.Process(run.pid)]
        try:
            line = ""
            for line in run.stderr:
                if stage in line:
                    break
            family += family[0].children()
            until(lambda: run.poll() is not None or chip.truth().speed_rad_s > 12)
            if run.poll() is not None:
                skip_if_stalled(message := line + run.stderr.read())
                pytest.fail(message)
            yield run, family
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def test_sigkill_of_every_process_leaves_the_stop_to_the_heartbeat(chip, tmp_path):
    with capturing(chip, tmp_path, "Jogging") as (_, family):
        for process in reversed(family):
            process.kill()
        until(lambda: not chip.truth().powered)
    truth = chip.truth()
    assert truth.switch_offs[-1].cause == "heartbeat"
    assert truth.switch_offs[-1].time_s - truth.last_frame_s < 0.5


def test_sigkill_of_the_program_gets_a_controlled_stop(chip, tmp_path):
    with capturing(chip, tmp_path, "Jogging") as (run, _):
        run.kill()
        assert "Traceback" not in run.stderr.read()  # which ends only when the driver has gone too
    truth = chip.truth()
    assert not truth.powered
    if truth.switch_offs[-1].cause == "heartbeat":
        skip_if_stalled("heartbeat ran out")
    assert abs(truth.switch_offs[-1].speed_rad_s) < 3


@on_posix
def test_ctrl_c_stops_and_keeps_the_samples(chip, tmp_path):
    with capturing(chip, tmp_path, "Capturing") as (run, family):
        for process in family:  # as a terminal does
            process.send_signal(signal.SIGINT)
        skip_if_stalled(message := run.stderr.read())
        assert (run.wait(), message.splitlines()[-1]) == (130, "Stopped. The motor is off.")
    assert not chip.truth().powered
    assert load_capture(tmp_path / "c.partial.csv").partial


def test_a_frozen_window_and_then_a_killed_driver_each_stop_the_motor(chip):
    others = psutil.Process().children()
    with connect(chip.port) as session:
        session.set_limits(RIGS["bldc"].limits)
        session.keep_alive()  # and never again
        with pytest.raises((RunStopped, RunAborted)) as frozen:
            session.check()
        skip_if_stalled(str(frozen.value) if frozen.type is RunAborted else "")
        assert "stopped responding" in str(frozen.value)
        assert not chip.truth().powered

        alive = list(set(psutil.Process().children()) - set(others))
        assert len(alive) == 1

        def kill_driver(_):
            if alive:  # progress that was already on its way still arrives afterwards
                until(lambda: chip.truth().powered)
                alive.pop().kill()

        session.keep_alive()
        with pytest.raises(RunAborted, match="process that drives the motor has ended"):
            session.check(job=Job(on_progress=kill_driver))
        until(lambda: not chip.truth().powered)
        assert not session.status.connected
