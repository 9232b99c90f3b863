"""The pretraining stages, in the order that they run."""

from icl_core.training.generic.behaviour_stage import BehaviourStage, train_behaviour
from icl_core.training.generic.codec_stage import CodecStage, train_codec
from icl_core.training.generic.head_stage import HeadStage, train_head
from icl_core.training.registry import Stage

STAGES = (
    Stage("codec", "The signal codec, on the generic corpus", CodecStage, train_codec),
    Stage("backbone", "The system embedding and prediction blocks, on that codec", BehaviourStage, train_behaviour),
    Stage("generic", "The solve head behind predict_response, on that backbone", HeadStage, train_head),
)
