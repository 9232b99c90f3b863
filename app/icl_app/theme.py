"""Colours, type and the style sheet, light and dark."""

from dataclasses import asdict, dataclass
from functools import cache
from importlib.resources import files
from string import Template
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from icl_core.signals import methods

RESOURCES = files("icl_resources")
FONT_PX = 13
DARK_DEPTH = 0.66  # the share of a trace's distance from white that it keeps on a dark card


@dataclass(frozen=True)
class Theme:
    name: str
    window: str
    card: str
    field: str
    border: str
    hover: str
    text: str
    muted: str
    disabled: str
    accent: str
    accent_fill: str  # behind white text
    accent_soft: str
    good: str
    good_soft: str
    warning: str
    warning_soft: str
    error: str
    error_soft: str
    target: str


LIGHT = Theme(
    "light", "#f3f5f8", "#ffffff", "#ffffff", "#d8dde5", "#e8ecf2", "#1a212b", "#5a6675", "#9aa4b1",
    "#0b63b6", "#0b63b6", "#e3effb", "#12733f", "#e2f4e9", "#8a5300", "#fdf1d8", "#b3261e", "#fce8e6", "#4a5462",
)  # fmt: skip
DARK = Theme(
    "dark", "#14181e", "#1c222a", "#252c36", "#343d49", "#2b333f", "#e5eaf0", "#9ba7b6", "#616c7a",
    "#6cb4f7", "#1f72c4", "#1b3149", "#62cf92", "#183626", "#f0bb5a", "#3a2f17", "#ff9088", "#432120", "#e5eaf0",
)  # fmt: skip
CHOICES = {"system": "Follow the system", "light": "Light", "dark": "Dark"}

_current = LIGHT


def current() -> Theme:
    return _current


def ink(colour: str) -> str:
    """A trace's colour. On a dark card it keeps its hue, and is lifted so that thin lines show."""
    if colour == methods.colour("target"):
        return _current.target
    if _current is not DARK:
        return colour
    original = QColor(colour)
    lightness = 1 - DARK_DEPTH * (1 - original.lightnessF())
    return QColor.fromHslF(original.hslHueF(), original.hslSaturationF(), lightness).name()


def icon() -> QIcon:
    return QIcon(str(RESOURCES / "icon.svg"))


@cache
def font() -> QFont:
    """A bundled typeface, so that the layout is the same on every system."""
    for weight in ("Regular", "SemiBold"):
        QFontDatabase.addApplicationFont(str(RESOURCES / "fonts" / f"Inter-{weight}.otf"))
    inter = QFont("Inter")
    inter.setPixelSize(FONT_PX)
    inter.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)
    return inter


def apply(choice: str) -> None:
    """Restyle the application. Widgets that paint themselves hear of it as a change of style."""
    global _current
    system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    _current = DARK if choice == "dark" or (choice == "system" and system_is_dark) else LIGHT
    application = cast(QApplication, QApplication.instance())
    if not application.styleSheet():
        application.setStyle("Fusion")
        application.setFont(font())
    template = Template((RESOURCES / "style" / "app.qss").read_text(encoding="utf-8"))
    sheet = template.substitute(asdict(_current), images=str(RESOURCES / "style").replace("\\", "/"))
    if sheet != application.styleSheet():
        application.setPalette(_palette(_current))
        application.setStyleSheet(sheet)


def _palette(theme: Theme) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.card), QColor(theme.window))
    colours = {
        theme.text: (role.WindowText, role.Text, role.ButtonText, role.ToolTipText),
        theme.field: (role.Base, role.ToolTipBase),
        theme.muted: (role.PlaceholderText,),
        theme.accent_fill: (role.Highlight, role.Accent),
    }
    for colour, roles in colours.items():
        for each in roles:
            palette.setColor(each, QColor(colour))
    palette.setColor(role.HighlightedText, QColor("white"))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(theme.disabled))
    return palette
