"""Real processes, signals and ports, in real time."""

import os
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

PATIENCE_S, ATTEMPTS = 120, 3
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


@contextmanager
def capturing(chip, folder, stage):
    """The command, once it has reached a stage and the motor turns, and the processes that it started.

    A run that a stall of this computer stops before then is started again. What follows gets no second chance.
    """
    command = [sys.executable, "-c", "from icl_core.cli.main import cli; cli()", "capture", "--port", chip.port]
    for _ in range(ATTEMPTS):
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
                if run.poll() is None:
                    yield run, family
                    return
                message = line + run.stderr.read()
            finally:
                for process in family:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
        assert any(stall in message for stall in STALLS), message
        (folder / "c.partial.csv").unlink(missing_ok=True)
    pytest.fail(message)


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
    assert (truth.powered, truth.switch_offs[-1].cause) == (False, "host")
    assert abs(truth.switch_offs[-1].speed_rad_s) < 3


@on_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_signal_stops_and_keeps_the_samples_however_often_it_comes(chip, tmp_path, name):
    def is_saved():
        if run.poll() is not None or (tmp_path / "c.partial.csv").exists():
            return True
        for process in family:  # as a terminal does
            with suppress(psutil.NoSuchProcess):
                process.send_signal(getattr(signal, name))
        return False

    with capturing(chip, tmp_path, "Capturing") as (run, family):
        until(is_saved)
        message = run.stderr.read()
        assert (run.wait(), "Traceback" in message) == (130, False), message
    assert (chip.truth().powered, chip.truth().switch_offs[-1].cause) == (False, "host")
    assert load_capture(tmp_path / "c.partial.csv").partial


@on_posix
def test_ctrl_c_while_the_driver_is_starting_prints_no_traceback(chip, tmp_path):
    def driver_has_begun():
        return any("spawn_main" in " ".join(child.cmdline()) for child in psutil.Process(run.pid).children())

    command = [sys.executable, "-c", "from icl_app.main import main; main()", "check", "--port", chip.port, *ON_LIMITS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        until(driver_has_begun)
        os.killpg(run.pid, signal.SIGINT)
        assert (run.stderr.read().strip(), run.wait()) == ("Cancelled.", 130)


def test_a_frozen_window_and_then_a_killed_driver_each_stop_the_motor(chip):
    others = psutil.Process().children()
    with connect(chip.port) as session:
        session.set_limits(RIGS["bldc"].limits)
        session.keep_alive()  # and never again
        with pytest.raises(RunStopped, match="stopped responding"):
            session.check()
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
