import pytest

from icl_core.bench.faults import bench_faults, run_trial
from icl_core.emulator import FAULT_KINDS


def test_two_of_each_fault_end_safely():
    figures, failures = bench_faults(range(2 * len(FAULT_KINDS)))
    assert [str(trial) for trial in failures] == []
    assert figures["stopped"] > figures["recovered"] > 0


@pytest.mark.parametrize(
    ("sabotage", "kind", "finding"),
    [
        (("icl_core.drive.tmc9660.power.ON_UART", 0), "disconnect", "still powered"),
        (("icl_core.drive.safety.stop.CONTROLLED_FAULTS", set()), "under-voltage", "without a controlled stop"),
    ],
)
def test_the_verdict_catches_a_broken_driver(monkeypatch, sabotage, kind, finding):
    monkeypatch.setattr(*sabotage)
    seeds = range(list(FAULT_KINDS).index(kind), 200, len(FAULT_KINDS))
    assert any(finding in str(run_trial(seed)) for seed in seeds)
