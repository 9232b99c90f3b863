"""What a newcomer sees before anything is connected."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QGridLayout

from icl_app import theme
from icl_app.widgets.basics import button, column, label, panel, row

STEPS = {
    "Connect": "to a TMC9660, or to the built-in emulator.",
    "Capture": "one 20 s chirp under the PI gains as they are.",
    "Predict": "the feedforward current for any move.",
    "Compare": "PI alone, physics and the model on the drive.",
    "Export": "the table as CSV, a C header or a script.",
}


class Welcome(QFrame):
    def __init__(self, import_log: Callable[[], None], open_project: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("card")
        logo = label()
        logo.setPixmap(theme.icon().pixmap(56))
        steps = QGridLayout()
        steps.setSpacing(10)
        steps.setColumnStretch(2, 1)
        for line, (name, text) in enumerate(STEPS.items()):
            number = label(str(line + 1), "chip")
            number.setAlignment(Qt.AlignmentFlag.AlignCenter)
            number.setFixedSize(30, 22)
            for place, widget in enumerate((number, label(name, "heading"), label(text, "muted"))):
                steps.addWidget(widget, line, place)
        self.import_button = button(
            "Import a log…", import_log, tip="Time, velocity and current from any drive: text, .xlsx or .mat."
        )
        self.open_button = button("Open a project…", open_project)
        headline = column(
            None,
            label("Feedforward from one chirp", "title"),
            label("A pretrained model learns your machine from a single capture.", "muted"),
            None,
            gap=2,
        )
        offline = column(
            label("No drive at hand?", "heading"),
            label("A log from any drive goes straight to Predict. You can also drop a file here.", "muted"),
            gap=2,
        )
        content = panel(
            column(
                row(logo, headline, None, gap=16),
                steps,
                column(offline, row(self.import_button, self.open_button, None)),
                gap=28,
            )
        )
        self.setLayout(column(None, row(None, content, None), None))
