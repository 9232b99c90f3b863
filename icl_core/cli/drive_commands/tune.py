"""`icltune tune`."""

from dataclasses import asdict, astuple, replace
from pathlib import Path

import click

from icl_core.cli import machine
from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import FILE, import_options, parse_gains
from icl_core.cli.output import json_option, print_json, print_table, terminal_job
from icl_core.errors import InputError
lazy from icl_core.drive.tmc9660.units import ChipScale
lazy from icl_core.files.export.save import check_output, save_capture
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.workflow.exporting.export import chip_numbers
lazy from icl_core.workflow.predict import identify
lazy from icl_core.workflow.tune import design_pi, judge_gains, tune


@click.command()
@machine.prompt_option
@click.option("--phase-margin", type=click.FloatRange(20, 80), default=50.0, show_default=True, help="In degrees.")
@click.option("--gain-margin", type=click.FloatRange(3, 40), default=8.0, show_default=True, help="In dB.")
@click.option("--judge", "judged", metavar="KP,KI", help="Judge these gains, and try them if there is a drive.")
@click.option("--no-record", is_flag=True, help="Leave out the steps of current that show fast resonances.")
@click.option("--save-record", type=FILE, help="Keep those steps, to pass as a further --prompt.")
@json_option
@import_options
@drive_options
def command(
    prompts: tuple[Path, ...],
    phase_margin: float,
    gain_margin: float,
    judged: str | None,
    no_record: bool,
    save_record: Path | None,
    as_json: bool,
    options: ImportOptions,
    drive: DriveOptions,
) -> None:
    """Propose PI gains from a chirp, and try them if there is a drive.

    The chip keeps the gains that it had: put the printed ones into your own configuration.
    """
    captures, typed = machine.load_prompts(prompts, options), parse_gains(judged)
    if save_record:
        check_output(save_record, prompts)
        if no_record or (captures and not drive.given):
            raise InputError("--save-record needs a drive to record on, and does not go with --no-record.")
    result: dict[str, object]
    with terminal_job() as job, machine.captured(drive, captures, job) as (session, captures):
        known = identify(captures)
        if session:
            tuning = tune(
                session,
                known,
                phase_margin_deg=phase_margin,
                gain_margin_db=gain_margin,
                gains=typed,
                record=not no_record,
                job=job,
            )
            result, gains, chip, sentence = tuning.as_json(), tuning.gains, tuning.chip, tuning.sentence
            known, judgement, position_per_s = tuning.identification, tuning.judgement, tuning.position_gain_per_s
            if save_record and known.records:
                save_capture(save_record, known.records[-1])
        else:
            design = design_pi(known, phase_margin_deg=phase_margin, gain_margin_db=gain_margin)
            judgement = judge_gains(known, gains := typed or design.gains)
            chip = chip_numbers(gains, ChipScale.from_notes(known.captures[0].notes))
            position_per_s = judgement.position_gain_per_s
            result = {"design": asdict(design), "judgement": judgement.as_json(), "gains": asdict(gains)}
            result |= {"position_gain_per_s": position_per_s, "chip": chip}
            sentence = (
                f"{judgement.sentence if typed else design.sentence} They have not been tried: add --port for that."
            )
    if as_json:
        print_json(result)
        return
    unit = known.captures[0].effort_unit
    rows: dict[str, float | None] = {f"kp ({unit}·s/rad)": gains.kp_a_s_rad, f"ki ({unit}/rad)": gains.ki_a_rad}
    if gains.notch:
        rows |= dict(zip(("Notch (Hz)", "Notch depth", "Notch width"), astuple(gains.notch), strict=True))
    if replace(gains, position_per_s=None) == judgement.gains and judgement.overshoot is not None:
        rows |= {"Bandwidth (Hz)": judgement.bandwidth_hz, "Step overshoot (%)": 100 * judgement.overshoot}
    rows |= {"Position gain, untried (1/s)": position_per_s, **(chip or {})}
    print_table(["Gain", "Value"], (row for row in rows.items() if row[1] is not None))
    click.echo(sentence)
