import numpy as np
import pytest

import icl_core
from icl_core import Capture, FeedforwardTable, Limits, PiGains, Profile
from icl_core.errors import InputError
from icl_core.storage import replacing


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Capture([], [], []), "capture is empty"),
        (lambda: Capture([0, 1], [0, 1, 2], [0, 1]), "2 times but 3 values of velocity_rad_s"),
        (lambda: Capture([0, 1, 2], [0, 1, 2], [0, np.nan, 0]), "iq_a is nan at sample 2"),
        (lambda: Capture([0, 2, 1], [0, 1, 2], [0, 1, 2]), "does not increase at sample 3"),
        (lambda: Profile([0, 1], ["fast", "slow"]), "not a list of numbers"),
        (lambda: FeedforwardTable([0, 1, 5], [0, 0, 0], [0, 0, 0]), "not evenly spaced"),
        (lambda: Profile([0, 1e9], [0, 1]).resampled(1000), "10,000,000 rows"),
        (lambda: Limits(np.nan, 1, None), "maximum speed"),
        (lambda: Limits(1, 1, (1, 2)), "contains the origin"),
        (lambda: PiGains(-1, 0), "not negative"),
    ],
)
def test_bad_values_name_their_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_a_capture_cannot_be_changed_afterwards():
    speed = np.array([0.0, 1.0])
    capture = Capture([0, 1], speed, [0, 1])
    speed[1] = 5
    assert capture.velocity_rad_s[1] == 1
    with pytest.raises(ValueError, match="read-only"):
        capture.velocity_rad_s[1] = 5


def test_stamps_rounded_to_milliseconds_still_count_as_even():
    assert Profile((np.arange(500) / 160).round(3), np.zeros(500)).is_even


def test_corners_that_are_nearly_evenly_spaced_keep_their_times():
    even = Profile([0, 1, 2.05, 3], [0, 1, 1, 0]).evenly()
    assert np.interp(2.04, even.time_s, even.velocity_rad_s) == 1
    assert even.period_s < 0.01


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")
    with pytest.raises(InputError, match="No space left"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("table.csv", "old")]


def test_the_public_names_all_load():
    assert {"load_capture", "load_profile", "predict", "predict_response"} <= set(icl_core.__all__)
    assert all(getattr(icl_core, name) is not None for name in icl_core.__all__)
