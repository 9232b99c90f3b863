from dataclasses import replace

import pytest

from icl_core.files.export.save import save_capture


def names(plot):
    return {trace.name for trace in plot.traces}


def test_the_page_shows_the_evidence_marks_another_unit_and_sets_up_the_next_sweep(user, tmp_path):
    user.capture("slide")
    user.bench.use_unit("mm/s")
    user.go("machine")
    page, known = user.page, user.bench.analysis.value.identification
    facts = dict(page.facts.rows)
    assert facts["Antiresonance"].startswith(f"{known.learned.coupling.antiresonance_hz:.3g} Hz")
    assert "A·s²/m" in facts["Inertia"]
    assert names(page.plots["effort"]) == {"Emulated", "Model", "Physics"}
    assert any(name.startswith("Antiresonance") for name in names(page.plots["response"]))
    assert "On Chirp: The model misses" in page.verdict.text

    capture = known.captures[0]
    save_capture(tmp_path / "heavy.csv", replace(capture, iq_a=1.3 * capture.iq_a))
    user.open_file(tmp_path / "heavy.csv")
    user.settle()
    assert user.bench.document.view.prompt == ["Chirp"]  # the model stays as it was
    assert "heavy: Differs: 30 % more inertia" in page.verdict.text
    assert "On heavy: The model misses the effort by 2" in page.verdict.text  # 0.3 of 1.3, and its own residual
    assert "Log: heavy" in names(page.plots["friction"])
    user.enter("Tolerance", 40)
    assert "heavy: No difference." in page.verdict.text

    user.press("Set up")
    assert user.page.key == "capture"
    assert user.bench.document.view.chirp.end_hz == pytest.approx(user.bench.session.report.max_chirp_hz, rel=0.05)


def test_a_log_that_cannot_be_compared_says_why_and_leaves_the_rest(offline, tmp_path):
    capture = offline.bench.document.prompt[0]
    offline.go("machine")
    save_capture(tmp_path / "volts.csv", replace(capture, effort_unit="V"))
    offline.open_file(tmp_path / "volts.csv")
    offline.settle()
    assert "volts: Its effort is in V" in offline.page.verdict.text
    assert offline.page.plots["friction"].traces
    offline.bench.document.remove_capture("volts")
    offline.bench.edited()
    offline.settle()
    assert offline.page.verdict.text.startswith("On log: The model misses")


def test_a_new_model_is_shown_on_its_own_capture(offline, tmp_path):
    offline.go("machine")
    save_capture(tmp_path / "later.csv", offline.bench.document.prompt[0])
    offline.go("capture")
    offline.open_file(tmp_path / "later.csv")
    offline.press("Import")
    offline.go("machine")
    assert offline.page.verdict.text.startswith("On later:")
