"""icltune's Python API. Each name loads on first use, so importing is free."""

lazy from icl_core.control.online.axis import AxisFilter
lazy from icl_core.drive.errors import RunAborted, RunStopped
lazy from icl_core.drive.tmc9660.setup import Setup
lazy from icl_core.errors import Cancelled, IclError
lazy from icl_core.files.export.save import save_capture, save_profile, save_table
lazy from icl_core.files.options import ImportOptions, Unsettled
lazy from icl_core.files.project.archive import Project, load_project, save_project
lazy from icl_core.files.read.load import load_capture, load_profile, load_table
lazy from icl_core.identification.grade import grade
lazy from icl_core.identification.response import frequency_response
lazy from icl_core.jobs import Job
lazy from icl_core.library.models import active_model, go_back, list_models, use_model
lazy from icl_core.model.generic.predict import predict_response
lazy from icl_core.signals import Capture, FeedforwardTable, Limits, Notch, PiGains, Profile
lazy from icl_core.signals.chirp import PAPER_CHIRP, ChirpOptions
lazy from icl_core.signals.moves import Points, PointToPoint, Ramp, SCurve, Sine, Step, Targets, Trapezoid
lazy from icl_core.workflow.compare import compare
lazy from icl_core.workflow.datasheet.sheet import Datasheet, datasheet
lazy from icl_core.workflow.exporting.coefficients import export_coefficients
lazy from icl_core.workflow.exporting.export import export
lazy from icl_core.workflow.exporting.other_drives import drive_settings
lazy from icl_core.workflow.known import Identification
lazy from icl_core.workflow.learning.examples import (
    Example,
    collect_examples,
    list_examples,
    load_example,
    save_example,
)
lazy from icl_core.workflow.learning.finetune import finetune
lazy from icl_core.workflow.learning.refine import refine
lazy from icl_core.workflow.learning.refine_imported import refine_from_run
lazy from icl_core.workflow.load import export_impulses, predict_load
lazy from icl_core.workflow.predict import identify, predict
lazy from icl_core.workflow.saved_models import keep
lazy from icl_core.workflow.session import Session, connect, connect_emulated, list_ports
lazy from icl_core.workflow.tune import design_pi, judge_gains, tune
lazy from icl_core.workflow.verify import verify, verify_filter

__all__ = [
    "PAPER_CHIRP",
    "AxisFilter",
    "Cancelled",
    "Capture",
    "ChirpOptions",
    "Datasheet",
    "Example",
    "FeedforwardTable",
    "IclError",
    "Identification",
    "ImportOptions",
    "Job",
    "Limits",
    "Notch",
    "PiGains",
    "PointToPoint",
    "Points",
    "Profile",
    "Project",
    "Ramp",
    "RunAborted",
    "RunStopped",
    "SCurve",
    "Session",
    "Setup",
    "Sine",
    "Step",
    "Targets",
    "Trapezoid",
    "Unsettled",
    "active_model",
    "collect_examples",
    "compare",
    "connect",
    "connect_emulated",
    "datasheet",
    "design_pi",
    "drive_settings",
    "export",
    "export_coefficients",
    "export_impulses",
    "finetune",
    "frequency_response",
    "go_back",
    "grade",
    "identify",
    "judge_gains",
    "keep",
    "list_examples",
    "list_models",
    "list_ports",
    "load_capture",
    "load_example",
    "load_profile",
    "load_project",
    "load_table",
    "predict",
    "predict_load",
    "predict_response",
    "refine",
    "refine_from_run",
    "save_capture",
    "save_example",
    "save_profile",
    "save_project",
    "save_table",
    "tune",
    "use_model",
    "verify",
    "verify_filter",
]
