"""Finetune: teach the model a machine from a few examples, and choose the model in use."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QLineEdit, QMessageBox, QSpinBox

from icl_app.dialogs.question import ask
from icl_app.pages.importing import import_file
from icl_app.pages.playing import PlayingPage
from icl_app.plots.plot import Plot
from icl_app.plots.row import Trace
from icl_app.units import PERCENT
from icl_app.widgets.basics import Banner, Choice, Form, allow, button, card, column, label, row, say
from icl_app.widgets.check_list import CheckList
from icl_app.widgets.footer import Action
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.views import Views
from icl_app.workbench import Workbench
from icl_core.errors import IclError
from icl_core.jobs import Job, Progress
from icl_core.library import models
from icl_core.signals import Capture
from icl_core.signals.display import Unit
from icl_core.signals.methods import colour
from icl_core.workflow.learning import examples
lazy from icl_core.workflow.learning.finetune import finetune
lazy from icl_core.workflow.saved_models import keep

FEWEST_EXAMPLES = 2  # one to learn from and one to judge by
EXAMPLE_S = 5.0
EMPTY = (
    "An example is an untuned chirp with a well-tuned run of the same machine.\n"
    "Collect some, or mix saved ones, and the loss of the finetune is drawn here."
)


class FinetunePage(PlayingPage):
    key, title = "finetune", "Finetune"
    purpose = "Adapt one layer of the model to your machines. The bundled model never changes."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench, "The runs are shown here as they are played.")
        self.examples = CheckList("Examples", most_rows=7)
        self.note = label(role="small", wrap=True)
        self.add_button = button(
            "Add files…", self.add_files, "quiet", tip="Choose a chirp, and then a well-tuned run of the same machine."
        )
        self.delete_button = button("Delete", self.delete_example, "quiet", tip="Delete the selected example.")
        self.count = QSpinBox(minimum=1, maximum=examples.MOST_EXAMPLES, value=10)
        self.tuned = self.gains_box()
        self.name = QLineEdit("my motor", maxLength=60)
        self.method = Choice({"icl": "The model", "icl-direct": "The network alone"})
        self.epochs = QSpinBox(minimum=1, maximum=1000, value=20)
        collecting, training = Form(), Form()
        collecting.add(
            "Runs to collect", self.count, "Varied moves inside the limits, under PI and the model's feedforward."
        )
        training.add("Name", self.name, "For the examples that you collect, and for the finetuned model.")
        training.add("Improve", self.method, "The output that the trained layer shapes.")
        training.add("Epochs", self.epochs, "Passes over the examples.")

        self.loss = Plot({"loss": 1}, EMPTY, x=("Epoch", Unit("")), counted=True)
        self.loss.set_axes(loss=("Estimated error, of the peak speed", PERCENT))
        self.tabs = Views()
        self.tabs.add(self.loss, "Loss")
        self.tabs.add(self.plot, "Runs")
        self.verdict = Banner(folded=True)
        self.model = Choice()
        self.model.setAccessibleName("Model in use")
        self.model_facts = label(role="small", wrap=True)
        self.back_button = button(
            "Go back", lambda: self._change_models(models.go_back), tip="Use the model that was in use before this one."
        )
        self.delete_model_button = button("Delete", self.delete_model, tip="Delete this finetuned model.")
        self._model_card = card(
            "Model in use", row(self.model, self.back_button, self.delete_model_button), self.model_facts
        )
        body = column(self.verdict, self.tabs, self._model_card, gap=8)
        body.setStretchFactor(self.tabs, 1)
        self.arrange(
            [
                card(
                    "Examples",
                    self.examples,
                    self.note,
                    collecting,
                    self.tuned,
                    corner=[self.add_button, self.delete_button],
                ),
                card("Training", training),
                None,
            ],
            body,
            self.tabs,
        )

        self._unticked: set[str] = set()
        self._losses: list[float] = []
        self._held_out: Sequence[float] = ()
        self._names = examples.list_examples()
        self.examples.ticked.connect(self._note_ticks)
        self.name.textEdited.connect(bench.refresh)
        self.model.activated.connect(lambda: self._change_models(lambda: models.use_model(self.model.value)))

    @property
    def chosen(self) -> list[str]:
        return [name for name in self._names if name not in self._unticked]

    def state(self) -> StepState:
        return (
            StepState("done", f"Using {self.bench.model.stem}")
            if self.bench.model
            else StepState("waiting", "Adapt the model")
        )

    def next_actions(self) -> list[Action]:
        unnamed = None if self.name.text().strip() else "Give the model a name."
        hint = f"The motor will play {self.count.value()} varied moves, inside the limits."
        collect = Action("Collect examples", self.collect, self.bench.why_not_play() or unnamed, hint)
        too_few = None if len(self.chosen) >= FEWEST_EXAMPLES else f"Tick at least {FEWEST_EXAMPLES} examples."
        hint = "The examples are held out in turn, and the result is adopted only if it does better on them."
        unready = self.bench.why_not_play() if self.bench.session else None
        if self.bench.session:
            hint = "If it does better on held-out examples, the motor then plays new moves to compare both models."
        finetune = Action(
            "Finetune", self.finetune, too_few or unnamed or (unready and f"{unready} Or disconnect."), hint
        )
        return [collect, finetune] if len(self._names) < FEWEST_EXAMPLES else [finetune, collect]

    def refresh(self) -> None:
        self._names = examples.list_examples()
        self.examples.show_items({name: name for name in self._names}, self.chosen)
        allow(self.delete_button, None if self.examples.current else "Select an example first.")
        self.refresh_gains_box(self.tuned)
        say(self.note, f"{len(self.chosen)} of {len(self._names)} ticked" if self._names else "None yet.")
        self._draw_losses()
        self._model_card.setEnabled(self.bench.activity is None)
        try:
            self._show_models()
        except IclError as error:
            self.banner.tell(str(error), "error")

    def _show_models(self) -> None:
        saved = models.list_models()
        active = next((each for each in saved if each.active), None)
        self.model.offer({None: "The bundled model"} | {each.name: each.name for each in saved})
        self.model.choose(active and active.name)
        allow(self.back_button, None if models.can_go_back() else "No other model has been in use.")
        allow(self.delete_model_button, None if active else "The bundled model cannot be deleted.")
        errors = active and f"Held-out error {active.before:.2%} before and {active.after:.2%} after."
        facts = active and f"From {active.examples} examples, on {active.created[:10]}. {errors}"
        say(self.model_facts, facts or "")

    def live_duration_s(self) -> float:
        return EXAMPLE_S

    def _note_ticks(self) -> None:
        self._unticked = set(self._names) - set(self.examples.checked)
        self.bench.refresh()

    def _draw_losses(self) -> None:
        curves = {
            "On the training examples": ("finetuned", self._losses),
            "On held-out examples": ("physics", self._held_out),
        }
        span = (1.0, float(max(self.epochs.value(), 2))) if self.working else None
        traces = [
            Trace("loss", name, colour(ink), np.arange(1.0, len(losses) + 1), np.array(losses), "marked")
            for name, (ink, losses) in curves.items()
        ]
        self.loss.draw(traces, live_span=span)

    def collect(self) -> None:
        session, identification, gains = self.session, self.identification, self.document.chosen_gains
        count, name = self.count.value(), self.name.text().strip()
        self.verdict.clear()
        self.tabs.setCurrentWidget(self.plot)

        def work(job: Job) -> None:
            examples.collect_examples(session, identification, count, name=name, gains=gains, job=job)

        self.start("Collecting examples", work, moves=True, progress=lambda _: self._list_new_examples())

    def _list_new_examples(self) -> None:
        if examples.list_examples() != self._names:
            self.bench.refresh()

    def add_files(self) -> None:
        def take_chirp(_: Path, prompt: Capture) -> None:
            def take_run(file: Path, run: Capture) -> None:
                self.start(
                    "Saving the example", lambda _: examples.save_example(examples.Example(prompt, run, file.stem))
                )

            import_file(self, "capture", "Choose a well-tuned run of the same machine", take_run)

        import_file(self, "capture", "Choose the untuned chirp", take_chirp)

    def finetune(self) -> None:
        chosen, name, method, epochs = self.chosen, self.name.text().strip(), self.method.value, self.epochs.value()
        session, captures = self.bench.session, self.document.prompt
        self._losses, self._held_out = [], ()
        self.verdict.clear()
        self.tabs.setCurrentWidget(self.loss)

        def work(job: Job) -> tuple[str, bool]:
            models.MODELS.new_path(name)  # refuse an unusable name before the work, not after it
            finetuning = finetune(
                [examples.load_example(each) for each in chosen], method=method, epochs=epochs, job=job
            )
            show_held_out(finetuning.held_out_losses)
            return finetuning.sentence, keep(finetuning, name, player=session, captures=captures, job=job)

        @self.bench.worker.in_gui
        def show_held_out(losses: Sequence[float]) -> None:
            self._held_out = losses
            self._draw_losses()

        def progress(update: Progress) -> None:
            if update.value is not None:
                self._losses.append(update.value)
                self._draw_losses()

        def finished(outcome: tuple[str, bool]) -> None:
            sentence, adopted = outcome
            ending = "The finetune is now in use." if adopted else "The finetune is saved, but not in use."
            said = f"{ending} {sentence}"
            self.verdict.tell(self.bench.units.restate(said), "good" if adopted else "warning")
            self.bench.use_adopted_model()

        self.start("Reading the examples", work, finished, moves=session is not None, progress=progress)

    def _change_models(self, change: Callable[[], object]) -> None:
        self.verdict.clear()
        try:
            change()
        except IclError as error:
            self.banner.tell(str(error), "error")
        self.bench.use_adopted_model()

    def delete_example(self) -> None:
        if (name := self.examples.current) and self._confirm_deleting("example", name):
            self._change_models(lambda: examples.delete_example(name))

    def delete_model(self) -> None:
        if (name := self.model.value) and self._confirm_deleting("model", name):
            self._change_models(lambda: models.delete_model(name))

    def _confirm_deleting(self, kind: str, name: str) -> bool:
        buttons = QMessageBox.StandardButton
        return ask(self, f"Delete the {kind} “{name}” for good?", buttons.Yes | buttons.Cancel) == buttons.Yes
