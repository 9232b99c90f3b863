"""Settings for another drive, as text to paste."""

from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QPlainTextEdit

DRIVE_NAMES = {"odrive": "ODrive", "moteus": "moteus", "wpilib": "WPILib"}


class SettingsText(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self.setObjectName("card")
        self.setAccessibleName("Settings")
        self.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.document().setDocumentMargin(12)

    def show_text(self, text: str, why_none: str) -> None:
        self.setPlaceholderText(why_none)
        if text != self.toPlainText():  # keeps a selection
            self.setPlainText(text)
