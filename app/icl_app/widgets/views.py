"""Several views of a page's results, with their tabs apart from them."""

from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget


class Views(QStackedWidget):
    """`bar` goes into the page's heading, where it takes no height from the plots."""

    def __init__(self) -> None:
        super().__init__()
        self.bar = QTabBar(drawBase=False, expanding=False, usesScrollButtons=False)
        self.bar.currentChanged.connect(self.setCurrentIndex)
        self.currentChanged.connect(self.bar.setCurrentIndex)

    def add(self, view: QWidget, name: str, tip: str = "") -> None:
        self.addWidget(view)
        self.bar.setTabToolTip(self.bar.addTab(name), tip)

    def offer(self, *views: QWidget | None) -> None:
        """Show the tabs of these views alone. The first takes the place of one that has gone."""
        offered = [view for view in views if view is not None]
        if self.currentWidget() not in offered:
            self.setCurrentWidget(offered[0])
        for index in range(self.count()):
            if self.bar.isTabVisible(index) != (shown := self.widget(index) in offered):
                self.bar.setTabVisible(index, shown)
                self.bar.updateGeometry()  # Qt forgets to
        self.bar.setCurrentIndex(self.currentIndex())
        self.bar.setVisible(len(offered) > 1)
