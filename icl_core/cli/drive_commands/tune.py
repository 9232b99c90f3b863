"""`icltune tune`."""

from dataclasses import asdict
from pathlib import Path

import click

from icl_core.cli import machine
from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import import_options
from icl_core.cli.output import json_option, print_json, print_table, terminal_job
lazy from icl_core.drive.tmc9660.units import ChipScale
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.workflow.tune import chip_numbers, design_pi, tune


@click.command()
@machine.prompt_option
@click.option("--phase-margin", type=click.FloatRange(20, 80), default=50.0, show_default=True, help="In degrees.")
@click.option("--gain-margin", type=click.FloatRange(3, 40), default=8.0, show_default=True, help="In dB.")
@json_option
@import_options
@drive_options
def command(
    prompts: tuple[Path, ...],
    phase_margin: float,
    gain_margin: float,
    as_json: bool,
    options: ImportOptions,
    drive: DriveOptions,
) -> None:
    """Propose PI gains from a chirp, and try them if there is a drive.

    The chip keeps the gains that it had: put the printed ones into your own configuration.
    """
    captures = machine.load_prompts(prompts, options)
    result: dict[str, object]
    with terminal_job() as job, machine.captured(drive, captures, job) as (session, captures):
        if session:
            tuning = tune(session, captures, phase_margin_deg=phase_margin, gain_margin_db=gain_margin, job=job)
            result, gains, chip, sentence = tuning.as_json(), tuning.gains, tuning.chip, tuning.sentence
        else:
            design = design_pi(captures, phase_margin_deg=phase_margin, gain_margin_db=gain_margin)
            gains, chip = design.gains, chip_numbers(design.gains, ChipScale.from_notes(captures[0].notes))
            result = {"design": asdict(design), "gains": asdict(gains), "chip": chip}
            sentence = f"{design.sentence} They have not been tried: add --port for that."
    if as_json:
        print_json(result)
        return
    unit = captures[0].effort_unit
    rows = {f"kp ({unit}·s/rad)": gains.kp_a_s_rad, f"ki ({unit}/rad)": gains.ki_a_rad, **(chip or {})}
    print_table(["Gain", "Value"], rows.items())
    click.echo(sentence)
