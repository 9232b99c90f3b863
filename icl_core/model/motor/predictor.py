"""From a prompt's fit to the machine: the backbone reads the prompt, and the head decides what to believe."""

import torch

from icl_core.identification.machine import Machine
from icl_core.model.motor.direct import DirectPath
from icl_core.model.motor.evidence import Reading, stack
from icl_core.model.motor.network import MotorModel
from icl_core.model.threads import one_thread


@torch.inference_mode()
@one_thread()
def believed_machine(model: MotorModel, reading: Reading, z: torch.Tensor | None = None) -> Machine:
    z = DirectPath.of(model.backbone, reading.found.problem.prompt).z if z is None else z
    change, covariance, floor = (batch[0].numpy() for batch in model.head(stack([reading.evidence()]), z))
    return reading.changed(change, covariance, float(floor))
