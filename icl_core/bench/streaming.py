"""How close streaming comes to each link's ceiling, in real time and counted at the emulated chip."""

from icl_core.emulator import LINKS, Truth, served
from icl_core.jobs import SILENT, Job
from icl_core.signals import Samples
from icl_core.sim.rigs import named_rig
from icl_core.workflow.session import ChirpOptions, connect

# Commands per second: the wire time at 115200 baud, and the bridges' fixed waits.
CEILINGS_PER_S = {"uart": 640.0, "bridge-v3": 1000 / 3, "bridge-v1": 1000 / 11}
RIG = "bldc"
MARGIN_S = 0.25


def rate_figures(link: str, commands_per_s: float) -> dict[str, float]:
    ceiling = CEILINGS_PER_S[link]
    return {"commands_per_s": commands_per_s, "ceiling_per_s": ceiling, "share_of_ceiling": commands_per_s / ceiling}


def measure_streaming(link: str, duration_s: float) -> dict[str, float]:
    """Capture a chirp through a real port, with the driver and the emulator each in its own process."""
    moments: list[Truth] = []

    def count_frames(_: str, samples: Samples) -> None:
        if len(moments) < 2 and samples.time_s[-1] >= (MARGIN_S, duration_s - MARGIN_S)[len(moments)]:
            moments.append(server.truth())

    with served(RIG, link) as server, connect(server.port) as session:
        session.set_limits(named_rig(RIG).limits)
        session.check()
        capture = session.capture(ChirpOptions(duration_s=duration_s), job=Job(on_samples=count_frames))
    first, last = moments
    figures = rate_figures(link, (last.frames - first.frames) / (last.time_s - first.time_s))
    return figures | {"samples_per_s": len(capture) / float(capture.time_s[-1] - capture.time_s[0])}


def bench_streaming(duration_s: float, job: Job = SILENT) -> dict[str, object]:
    rows = {}
    for done, link in enumerate(LINKS):
        job.report(f"Streaming over {link}", done / len(LINKS))
        rows[link] = measure_streaming(link, duration_s)
    return {"links": rows}
