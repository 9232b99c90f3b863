"""Settings for another drive, as text to paste."""

from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QPlainTextEdit

FONT_PX = 11
DRIVE_NAMES = {"odrive": "ODrive", "moteus": "moteus", "wpilib": "WPILib"}


class SettingsText(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self.setObjectName("card")
        self.setAccessibleName("Settings")
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPixelSize(FONT_PX)
        self.setFont(font)
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.document().setDocumentMargin(12)

    def show_text(self, text: str, why_none: str) -> None:
        self.setPlaceholderText(why_none)
        if text != self.toPlainText():  # keeps a selection
            self.setPlainText(text)
