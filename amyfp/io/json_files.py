"""JSON files, validated against their schema when read."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from amyfp.core.errors import AmyfpError
from amyfp.io.atomic import atomic_path
from amyfp.io.text import read_text

SchemaT = TypeVar("SchemaT", bound=BaseModel)

JSON_RULES = (
    "JSON has no comments, no comma before a closing bracket, only straight double quotes, and true, false and null in "
    "lower case."
)

_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.,\de\s]+\]")


def read_json(path: Path, schema: type[SchemaT]) -> SchemaT:
    try:
        return schema.model_validate(
            json.loads(read_text(path), object_pairs_hook=lambda pairs: _stated_once(path, pairs))
        )
    except OSError as error:
        raise AmyfpError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise AmyfpError("\n  ".join([f"{path} is not valid:", *_faults(error)])) from error
    except UnicodeError as error:
        raise AmyfpError(f"{path} is not text that amyfp can read. Save it as UTF-8.") from error
    except ValueError as error:
        raise AmyfpError(f"{path} is not JSON: {error}. {JSON_RULES}") from error


def _stated_once(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would keep the last of two values, and so lose a label or an edit unseen."""
    values = dict(pairs)
    for key, value in pairs if len(values) < len(pairs) else ():
        if value is not values[key] and value != values[key]:
            raise AmyfpError(f"{path} gives the key {key!r} two different values. Keep one.")
    return values


def _faults(error: ValidationError) -> Iterator[str]:
    for fault in error.errors():
        kind, value, text = fault["type"], fault["input"], fault["msg"].removeprefix("Value error, ")
        # pydantic leaves faulty items out of its count, and then calls a list too short that is not.
        if kind == "too_short" and len(value) >= fault["ctx"]["min_length"]:
            continue
        if kind == "extra_forbidden":
            text = "There is no such key. Check its spelling, or remove it"
        elif kind != "value_error" and isinstance(value, str | float | int | None):
            text += f" (it is {json.dumps(value, ensure_ascii=False)})"
        yield f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {text}"


def write_json(path: Path, value: BaseModel) -> None:
    # A list of numbers is easier to edit on one line.
    text = _LIST_OF_NUMBERS.sub(lambda found: json.dumps(json.loads(found[0])), value.model_dump_json(indent=2))
    with atomic_path(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")
