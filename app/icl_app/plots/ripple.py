"""The ripple map, over its orders."""

from PySide6.QtWidgets import QWidget

from icl_app.plots.plot import Plot
from icl_app.plots.row import Trace
from icl_app.units import Units
from icl_app.widgets.basics import Facts, card, column
from icl_core.signals.methods import colour
from icl_core.workflow.datasheet.ripple import RippleReport

MOST_ORDERS = 5


class RippleView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plot, self.orders = Plot({"ripple": 1}), Facts(wide=True)
        layout = column(self.plot, card("", self.orders), gap=8)
        layout.setStretchFactor(self.plot, 1)
        self.setLayout(layout)

    def show_report(self, report: RippleReport, units: Units) -> None:
        self.plot.set_x_axis("Position", units.position)
        self.plot.set_axes(ripple=("Ripple", units.effort))
        self.plot.draw([Trace("ripple", "Model · fitted", colour("icl"), report.angle_rad, report.current_a, "plain")])
        self.orders.show_rows((order, units.restate(text)) for order, text in report.rows()[:MOST_ORDERS])
