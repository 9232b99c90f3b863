"""What a finetune's file says about how it was made. Reading it does not load torch."""

import json
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, Field, PositiveInt
from safetensors import SafetensorError, safe_open

from icl_core.errors import ModelError

VERSION = 2  # version 1 has neither `machines` nor `examples_file`


class FinetuneRecord(BaseModel):
    version: int = 1
    content_hash: str = Field(pattern=r"^[0-9a-f]{64}$")  # from the file's header
    base_hash: str
    method: str
    examples: PositiveInt
    before: float  # the error on held-out examples, without and with the finetune
    after: float
    losses: list[float]  # one for each epoch
    created: AwareDatetime
    machines: list[dict[str, str | int | float]] = []  # what tells the examples' set-ups apart
    examples_file: str | None = None  # the copy of the examples, in the same folder

    def examples_path(self, weights: Path) -> Path | None:
        return weights.parent / Path(self.examples_file).name if self.examples_file else None


def read_record(path: Path) -> FinetuneRecord | None:
    """None for weights that were trained, and not finetuned."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()["icltune"])
        if "base_hash" not in (record := header["record"]):
            return None
        if record.get("version", 1) > VERSION:
            raise ModelError(f"{path} is a finetune from a newer icltune. Upgrade icltune.")
        return FinetuneRecord.model_validate(record | {"content_hash": header["content_hash"]})
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"The model {path.stem!r} is damaged. Restore {path} from a copy, "
            "or choose another, as with `icltune models use bundled`."
        ) from error
