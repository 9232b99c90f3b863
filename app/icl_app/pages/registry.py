"""The pages after Connect. They need pyqtgraph and SciPy, so this module loads behind the window."""

from collections.abc import Callable

from icl_app.pages.base import Page
from icl_app.pages.capture import CapturePage
from icl_app.pages.compare import ComparePage
from icl_app.pages.export import ExportPage
from icl_app.pages.finetune import FinetunePage
from icl_app.pages.machine.page import MachinePage
from icl_app.pages.predict import PredictPage
from icl_app.pages.refine import RefinePage
from icl_app.pages.tune import TunePage
from icl_app.workbench import Workbench

LATER_PAGES: dict[str, Callable[[Workbench], Page]] = {
    page.key: page
    for page in (CapturePage, MachinePage, PredictPage, ComparePage, ExportPage, TunePage, RefinePage, FinetunePage)
}
