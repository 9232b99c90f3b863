"""A number field that holds an SI value and shows it in the user's unit."""

import math

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QFocusEvent, QValidator, QWheelEvent
from PySide6.QtWidgets import QAbstractSpinBox, QDoubleSpinBox, QSizePolicy

from icl_core.signals.display import Unit

LARGEST = 1e9
PLAIN = Unit("")


class NumberField(QDoubleSpinBox):
    """A change of unit converts what is shown and leaves `si` exactly as it was."""

    edited = Signal()

    def __init__(
        self, si: float = 0.0, unit: Unit = PLAIN, *, low: float = 0.0, high: float = LARGEST, unset: str = ""
    ) -> None:
        """With `unset`, the lowest value stands for "none" and shows that text."""
        super().__init__(decimals=9)
        self.setKeyboardTracking(False)
        self.setSpecialValueText(unset)
        self.setStepType(QAbstractSpinBox.StepType.AdaptiveDecimalStepType)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(84)
        self._si, self._unit, self._range = si, unit, (low, high)
        self._show()
        self.valueChanged.connect(self._accept)

    @property
    def si(self) -> float:
        return self._si

    @si.setter
    def si(self, si: float) -> None:
        if si != self._si:
            self._si = si
            self._show()

    def set_unit(self, unit: Unit) -> None:
        if unit != self._unit:
            self._unit = unit
            self._show()

    def _show(self) -> None:
        with QSignalBlocker(self):
            self.setRange(*(end / self._unit.si for end in self._range))
            self.setSuffix(self._unit.suffix)
            self.setValue(self._si / self._unit.si)

    def _accept(self, shown: float) -> None:
        self._si = shown * self._unit.si
        self.edited.emit()

    def _number(self, text: str) -> float:
        return float(text.removesuffix(self.suffix()).replace(",", ".").strip())

    def textFromValue(self, value: float) -> str:
        return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.5g}"

    def valueFromText(self, text: str) -> float:
        if self.specialValueText() and text.removesuffix(self.suffix()).strip() in ("", self.specialValueText()):
            return self.minimum()
        if text.removesuffix(self.suffix()) == self.textFromValue(self.value()):
            return self.value()  # leaving the field must not round it
        return self._number(text)

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        try:
            number = self.valueFromText(text)
        except ValueError:
            number = math.nan
        complete = self.minimum() <= number <= self.maximum()
        return QValidator.State.Acceptable if complete else QValidator.State.Intermediate, text, position

    def fixup(self, text: str) -> str:
        return text  # Qt would drop commas, and so turn 1,5 into 15

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        QTimer.singleShot(0, self, self.selectAll)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling a panel must not change a limit
