"""A table as a C header, and as a script that plays it."""

import numpy as np

from icl_core.drive.streaming import script
from icl_core.files.export.integer_ripple import integer_positions, integer_ripple, position_per_rad
from icl_core.files.export.integer_table import IntegerTable
from icl_core.files.export.rendering import c_prefix, write_template
from icl_core.files.export.standalone import standalone_source
from icl_core.files.reading import PathLike
from icl_core.signals import FeedforwardTable

SETTLE_S = 0.5


def save_header(path: PathLike, table: IntegerTable, resting_ma: tuple[int, int], name: str, notes: str) -> None:
    narrow = np.abs(table.current_ma).max() <= np.iinfo(np.int16).max
    facts = {"name": name, "notes": notes, "narrow": narrow, "settle_s": SETTLE_S}
    facts |= {"ripple": integer_ripple(table), "positions": integer_positions(table)}
    facts |= {"position_per_rad": position_per_rad(table)}
    write_template(
        path, "table.h", p=c_prefix(name), table=table, rest_ma=resting_ma[0], holding_ma=resting_ma[1], **facts
    )


def save_script(path: PathLike, program: script.Program, table: FeedforwardTable, name: str, notes: str) -> None:
    driver = standalone_source(script.main)
    write_template(path, "play.py", program=program, driver=driver, table=table, name=name, notes=notes)
