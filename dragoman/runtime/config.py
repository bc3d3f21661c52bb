"""The base class of all config sections. Each subclass is defined in the module that uses it."""

from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dragoman.runtime.errors import DragomanError

Fraction = Annotated[float, Field(ge=0, lt=1)]


class Config(BaseModel):
    """An immutable config section that rejects unknown keys and does not coerce types."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, section: str) -> Self:
        """Validate `values`. The error names the first invalid key, prefixed with `section`."""
        try:
            return cls.model_validate(values)
        except ValidationError as validation_error:
            errors = validation_error.errors()
        # A misspelled key is reported as both unknown and missing; unknown is more informative.
        first_error = min(errors, key=lambda error: error["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in (section, *first_error["loc"]) if part != "")
        match first_error["type"]:
            case "extra_forbidden":
                missing_keys = [
                    str(error["loc"][-1]) for error in errors if error["type"] == "missing"
                ]
                known_keys = [*cls.model_fields, *missing_keys]
                reason = format_unknown_key("setting", str(first_error["loc"][-1]), known_keys)
            case "missing":
                reason = "this setting is missing"
            case "value_error":
                reason = str(first_error["ctx"]["error"])
            case _:
                constraint = first_error["msg"].replace("Input", "it")
                reason = f"{constraint}, not {first_error['input']!r}"
        raise DragomanError(f"{key}: {reason}")


def format_unknown_key(kind: str, key: str, known_keys: list[str]) -> str:
    """Return "unknown `kind`", with the closest match to `key` in `known_keys` if there is one."""
    matches = get_close_matches(key, known_keys, n=1)
    return f"unknown {kind}" + (f" (did you mean {matches[0]}?)" if matches else "")
