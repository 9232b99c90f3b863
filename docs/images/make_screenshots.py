"""Make the app's pictures from a positioning job on the emulated slide: `python docs/images/make_screenshots.py`."""

import os
import tempfile
from pathlib import Path

from PIL import Image, ImageQt

from icl_app.application import launch
from icl_app.display import start_qt
from icl_app.document import EMULATED
from icl_app.measuring.user import User

SIZE = (1366, 768)
COLOURS = 256


def save(user: User, name: str) -> None:
    user.settle()
    user.window.centralWidget().setFocus()
    user.pause(0.2)
    picture = ImageQt.fromqpixmap(user.window.grab()).convert("RGB")
    picture = picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
    picture.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


def main() -> None:
    user = User(launch(start_qt()))
    user.window.use_theme("light")
    user.window.resize(*SIZE)
    user.settle()
    user.choose("Device", EMULATED + "slide")
    user.press("Run in real time", "Connect")
    save(user, "connect")
    user.press("Next: Capture", "Capture")
    save(user, "capture")
    user.go("machine")
    save(user, "machine")
    user.press("Next: Predict")
    user.choose("Kind of move", "point-to-point")
    user.enter("Distance", 120)
    save(user, "predict")
    user.press("Next: Compare")
    user.enter("Window, ±", 0.5)
    user.press("Run comparison")
    user.page.tabs.setCurrentWidget(user.page.position_plot)
    save(user, "compare")
    user.press("Next: Export")
    user.choose("Format", ".h")
    user.press("Verify on the drive")
    user.page.tabs.setCurrentWidget(user.page.preview)
    user.window.use_theme("dark")
    save(user, "export")
    user.window.use_theme("light")
    user.go("tune")
    user.press("Tune")
    user.page.tabs.setCurrentWidget(user.page.loops["Open loop"])
    save(user, "tune")
    user.window.quit_now(keep_unsaved=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ.update(ICLTUNE_HOME=home, QT_QPA_PLATFORM="offscreen")
        main()
