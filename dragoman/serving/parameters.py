"""The parameters of a request, from a JSON, URL-encoded or multipart body, parsed in memory."""

from collections import defaultdict
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field, InstanceOf, ValidationError
from pydantic_core import from_json
from python_multipart import multipart

from dragoman.runtime.errors import DragomanError

MAX_ALTERNATIVES = 10
MAX_FORM_FIELDS = 1000


class UploadedFile(NamedTuple):
    name: str
    content: bytes


class ModelParameters(BaseModel):
    """Unknown parameters, such as `api_key`, are ignored."""

    source: str | None = None
    target: str | None = None
    model: str | None = None
    tag: str | None = None


class TextParameters(ModelParameters):
    q: str | list[str] = Field(description="a string or a list of strings")
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, le=MAX_ALTERNATIVES)


class SentenceParameters(ModelParameters):
    q: str


class FileParameters(ModelParameters):
    file: InstanceOf[UploadedFile] = Field(description="one file of a multipart/form-data body")


Parameters = TypeVar("Parameters", bound=ModelParameters)


def parse_parameters(schema: type[Parameters], content_type: str, body: bytes) -> Parameters:
    media_type = content_type.split(";")[0].strip().lower()
    body_format = "JSON" if media_type.endswith("json") else "form"
    try:
        if body_format == "JSON":
            values = from_json(body.decode("utf-8-sig"))
        elif media_type == "multipart/form-data":
            values = _group_fields(_parse_multipart(content_type, body))
        else:
            fields = parse_qsl(body.decode(), errors="strict", max_num_fields=MAX_FORM_FIELDS)
            values = _group_fields(fields)
    except UnicodeError:
        raise DragomanError(f"the {body_format} body is not UTF-8") from None
    except ValueError as error:
        raise DragomanError(f"the {body_format} body is invalid: {error}") from None
    if not isinstance(values, dict):
        raise DragomanError("the JSON body must be an object")
    try:
        # As in LibreTranslate, an empty parameter is a missing one.
        return schema.model_validate({k: v for k, v in values.items() if v not in (None, "")})
    except ValidationError as error:
        first_error = error.errors()[0]
    name = str(first_error["loc"][0])
    if first_error["type"] == "missing":
        raise DragomanError(f"missing parameter {name} in the {body_format} body")
    if description := schema.model_fields[name].description:
        raise DragomanError(f"parameter {name} must be {description}")
    raise DragomanError(first_error["msg"].replace("Input", f"parameter {name}"))


def _parse_multipart(content_type: str, body: bytes) -> list[tuple[str, Any]]:
    """Starlette's parser would write a file of over 1 MB to the disk."""
    fields: list[tuple[str, Any]] = []

    def add_field(field: multipart.Field) -> None:
        fields.append(((field.field_name or b"").decode(), (field.value or b"").decode()))

    def add_file(file: multipart.File) -> None:
        file.file_object.seek(0)
        name = (file.file_name or b"").decode(errors="replace")
        fields.append(
            ((file.field_name or b"").decode(), UploadedFile(name, file.file_object.read()))
        )

    parser = multipart.create_form_parser(
        {"Content-Type": content_type.encode("latin-1")},
        add_field,
        add_file,
        config={"MAX_MEMORY_FILE_SIZE": len(body)},
    )
    parser.write(body)
    parser.finalize()
    return fields


def _group_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated field becomes a list."""
    groups = defaultdict(list)
    for name, value in fields:
        groups[name].append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in groups.items()}
