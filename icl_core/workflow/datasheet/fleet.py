"""Datasheets for many machines, with the fits running in helper processes while this one loads the network."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor

from icl_core.errors import InputError
from icl_core.identification.search import Found, search
from icl_core.spawn import follow_parent
from icl_core.workflow.datasheet.sheet import Datasheet
from icl_core.workflow.known import Identification
lazy from icl_core.model.motor.evidence import Reading

UNITS_A_HELPER = 6  # fewer do not pay for its start
MOST_HELPERS = 4  # the rest of the work keeps up with no more
STEPS_AHEAD = 400_000  # of the prompts that wait: enough to last while torch loads, and a bound on memory


def datasheets[T](units: Sequence[T], read: Callable[[T], Identification]) -> Iterator[Datasheet | InputError]:
    """In order, with the error for a unit that cannot be read. The program's main module needs a `__main__` guard."""
    helpers = min((os.process_cpu_count() or 1) - 1, len(units) // UNITS_A_HELPER, MOST_HELPERS)
    waiting = deque[tuple[Identification, Future[Found] | None] | InputError]()

    def steps_ahead() -> int:
        return sum(len(each[0].prompt.effort) for each in waiting if not isinstance(each, InputError))

    def finish() -> Datasheet | InputError:
        if isinstance(first := waiting.popleft(), InputError):
            return first
        known, fit = first
        if fit:
            known.reading = Reading(fit.result())
        return Datasheet(known)

    pool = ProcessPoolExecutor(helpers, multiprocessing.get_context("spawn"), follow_parent) if helpers else None
    try:
        for unit in units:
            try:
                known = read(unit)
                waiting.append((known, pool.submit(search, known.prompt, known.physics.delay_s) if pool else None))
            except InputError as error:
                waiting.append(error)
            while waiting and (not helpers or (steps_ahead() > STEPS_AHEAD and len(waiting) > helpers)):
                yield finish()
        while waiting:
            yield finish()
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
