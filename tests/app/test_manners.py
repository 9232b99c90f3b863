"""Starting, layout, themes, settings and numbers."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QScrollArea, QTabBar

from icl_app import theme
from icl_app.measuring.meter import metered
from icl_app.units import Units
from icl_app.widgets.number import NumberField
from icl_app.window import Window
from icl_core.signals import Limits
from icl_core.signals.display import Unit
from icl_core.signals.moves import ALL_MOVES, preset


def python(code, **environment):
    clean = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"}
    return subprocess.run([sys.executable, "-c", code], env=clean | environment, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_gives_one_line():
    result = python("from icl_app.main import main; main()", XDG_SESSION_TYPE="tty")
    assert result.returncode == 1
    assert result.stderr.startswith("Error: There is no display.")
    assert len(result.stderr.splitlines()) == 1


def test_a_missing_qt_library_gives_one_line():
    result = python("import sys; sys.modules['PySide6.QtWidgets'] = None; from icl_app.main import main; main()")
    assert result.returncode == 1
    assert result.stderr.startswith("Error: Qt cannot load a library")
    assert len(result.stderr.splitlines()) == 1


def test_the_window_opens_before_any_heavy_library_and_ctrl_c_ends_it():
    code = """
import signal, sys
from icl_app.main import main
from icl_app.window import Window

def begin(window, project):
    print(window.isVisible(), {"torch", "numba", "scipy", "pyqtgraph", "pytrinamic"} & sys.modules.keys())
    signal.raise_signal(signal.SIGINT)

Window.begin = begin
main()
"""
    result = python(code, QT_QPA_PLATFORM="offscreen")
    assert (result.returncode, result.stdout) == (0, "True set()\n"), result.stderr


def test_loading_behind_the_window_says_so_and_ends(user):
    notes = set()
    user.bench.changed.connect(lambda: notes.add(user.window.sidebar.note.text()))
    user.window.begin(None)
    user.wait(lambda: user.bench.analyst.idle and len(user.window.pages) == len(user.window.sidebar.steps))
    assert "Loading the model…" in notes
    assert not user.window.sidebar.note.isVisible()


def reason(widget):
    """Qt shows the nearest tooltip."""
    return widget.toolTip() or (widget.parentWidget() and reason(widget.parentWidget()))


def check_every_page(user):
    for key in user.window.sidebar.steps:
        user.go(key)
        QTest.qWait(30)  # a result that has just come is laid out in a later round of events
        assert user.window.size().toTuple() == (1366, 740)
        assert not user.page.results.verticalScrollBar().isVisible(), key
        for bar in user.page.findChildren(QTabBar):
            shown = [index for index in range(bar.count()) if bar.isVisible() and bar.isTabVisible(index)]
            assert all(bar.rect().contains(bar.tabRect(index)) for index in shown), key
        for area in user.page.findChildren(QScrollArea):
            assert area.widget().width() <= area.viewport().width(), key
        for widget in (*user.window.findChildren(QAbstractButton), *user.window.findChildren(QLabel)):
            if widget.isVisible() and widget.text() and not widget.property("wordWrap"):
                assert widget.width() >= widget.sizeHint().width(), (key, widget.text())
                assert widget.isEnabled() or reason(widget) or isinstance(widget, QLabel), (key, widget.text())


def test_nothing_is_clipped_and_every_disabled_button_says_why(user):
    check_every_page(user)
    user.go("connect")
    user.capture("slide")
    check_every_page(user)


def test_tab_goes_down_the_settings_and_then_to_the_action(user, qtbot):
    user.connect_emulator()
    user.window.activateWindow()
    user.page.limits.speed.setFocus()
    user.wait(user.page.limits.speed.hasFocus)
    visited = []
    while not user.window.status.stop.hasFocus() and len(visited) < 20:
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        visited.append(QApplication.focusWidget().accessibleName() or QApplication.focusWidget().text())
    assert visited[:4] == ["Maximum current", "Lead per turn", "Travel", "The load can fall"]
    assert visited[-2:] == ["Next: Capture", "STOP"]


def test_theme_unit_and_device_are_remembered(offline, new_user):
    offline.window.use_theme("dark")
    assert offline.page.plot.view.backgroundBrush().color().name() == theme.DARK.card
    offline.press("rad/s")
    offline.go("connect")
    offline.connect_emulator("stepper")
    offline.window.quit_now(keep_unsaved=False)
    theme.apply("light")

    again = new_user()
    assert theme.current() is theme.DARK
    assert (again.bench.units.speed.name, again.page.form.device) == ("rad/s", "emulated:stepper")


def test_the_meter_sees_a_stall_and_counts_only_paints(offline):
    rows, plot = {}, offline.page.plot
    with metered(rows, "stalled", plot):
        offline.window.thread().msleep(120)
    with metered(rows, "painted", plot):
        plot.view.viewport().repaint()
    assert rows["stalled"]["longest_stall_ms"] >= 110
    assert rows["stalled"]["frames_per_s"] == 0 < rows["painted"]["frames_per_s"]


@pytest.mark.parametrize(
    ("typed", "si"), [("1,5", 1.5e-3), ("2e3", 2.0), ("1,000,000", 7.0), ("-4", 7.0), ("nan", 7.0)]
)
def test_a_typed_number_is_taken_as_meant_or_not_at_all(qtbot, typed, si):
    field = NumberField(7.0, Unit("mm", 1e-3))
    qtbot.addWidget(field)
    field.selectAll()
    qtbot.keyClicks(field, typed)
    qtbot.keyClick(field, Qt.Key.Key_Return)
    assert field.si == pytest.approx(si)


def test_sentences_are_restated_in_the_users_units():
    sentence = "From -3.14 to 6.28 rad/s at 62.8 rad/s², limit 600 rpm, with kp 0.5 A·s/rad."
    assert Units.of("mm/s", 0.04).restate(sentence) == (
        "From -20 to 40 mm/s at 400 mm/s², limit 400 mm/s, with kp 0.5 A·s/rad."
    )


@given(st.sampled_from(list(ALL_MOVES)), st.sampled_from(["rpm", "rad/s", "mm/s"]), st.floats(1e-2, 1e4))
def test_rounding_a_suggested_move_never_makes_it_faster_or_longer(kind, unit, speed_rad_s):
    move = preset(kind, Limits(speed_rad_s, 1.0, (-speed_rad_s, speed_rad_s / 2)))
    before, after = move.profile(200), Units.of(unit, 0.04).tidy(move).profile(200)
    for signal in ("velocity_rad_s", "position_rad"):
        assert 0.85 < abs(getattr(after, signal)).max() / abs(getattr(before, signal)).max() < 1.001


def test_the_window_leaves_room_for_its_title_bar(qtbot):
    window = Window()
    assert window.height() <= window.screen().availableSize().height() - 40
    assert window.minimumHeight() < 768 / 1.25 - 70
    window.quit_now(keep_unsaved=False)


def test_long_messages_fold_and_leave_the_plots_their_height(user):
    user.window.resize(1366, 700)
    user.capture("slide")
    user.choose("Kind of move", "ramp")
    user.enter("Speed", 480)
    user.enter("Ramp time", 0.02)
    heights = [row.item.vb.height() for row in user.page.plot.rows.values()]
    assert min(heights) > 70
    folded = user.page.warnings.height()
    user.press(user.page.warnings.more_button.text())
    assert user.page.warnings.height() > folded
