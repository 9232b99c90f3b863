"""The stages that adapt the pretrained backbone to motors, in the order that they run."""

from icl_core.training.motor.direct_stage import DirectStage, train_direct
from icl_core.training.motor.head_stage import HeadStage, train_head
from icl_core.training.registry import Stage

STAGES = (
    Stage("motor-direct", "The backbone's direct path, on simulated motors", DirectStage, train_direct),
    Stage("motor", "The solve head for motors, on that backbone", HeadStage, train_head),
)
