"""What every schema shares."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]
Millimetres3 = tuple[Positive, Positive, Positive]
Voxels3 = tuple[Count, Count, Count]


class Schema(BaseModel):
    """A frozen value. An unknown key is an error, so that a misspelt setting is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class StoredSchema(Schema):
    """The top level of a file."""

    format_version: Literal[1] = 1
