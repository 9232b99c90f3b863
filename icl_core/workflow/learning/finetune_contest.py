"""A finetune against the model in use, on the machine itself. Its estimated error cannot see a motor that sticks."""

from collections.abc import Sequence
from statistics import geometric_mean

from icl_core.control.metrics import score
from icl_core.jobs import Job
from icl_core.model.motor.network import MotorModel
from icl_core.signals import Capture
from icl_core.workflow.default_moves import covered
from icl_core.workflow.known import Identification
from icl_core.workflow.learning.examples import varied_move
from icl_core.workflow.learning.finetune import CLEARLY_LOWER, MUCH_WORSE, Finetuning
from icl_core.workflow.player import Player
from icl_core.workflow.playing.trial_run import try_gently
from icl_core.workflow.preconditions import require_same_machine

MOVES = range(1_000_000, 1_000_004)  # numbers that no example has
REPEATS = 2


def wins_on(player: Player, captures: Sequence[Capture], finetuning: Finetuning, rival: MotorModel, job: Job) -> bool:
    """Play new moves with both, and tell the job what was found."""
    require_same_machine(captures, player, job)
    theirs, ours = Identification(captures, lambda: rival), Identification(captures, lambda: finetuning.model)
    reach, method, ratios = covered(captures, player.limits), finetuning.method, list[float]()
    for number in MOVES:
        job.report("Comparing on the machine", len(ratios) / len(MOVES))
        move = varied_move(number, *reach, theirs.coverage.band_hz).resampled(player.rate_hz)
        tables = [known.table(move, method) for known in (theirs, ours)]
        if not ratios:
            try_gently(player, tables, None, job)
        runs = [player.play(table, name=method, job=job) for table in tables * REPEATS]
        ratios.append(score(runs[1::2]).rmse_rad_s.mean / score(runs[::2]).rmse_rad_s.mean)
    ratio = geometric_mean(ratios)
    job.on_notice(
        f"On {len(MOVES)} new moves ({player.source}), the finetune's tracking error was {ratio:.0%} of that of the "
        f"model in use, and {max(ratios):.0%} at worst."
    )
    return ratio < CLEARLY_LOWER and max(ratios) <= MUCH_WORSE
