"""Reads a query string into a Pydantic model.

FastAPI can do this too, but it inspects every field's type again for each request. That took a
quarter of the time that a list costs outside the model.
"""

from typing import Any, Generic, TypeVar, get_origin

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from .schemas import Asked

Model = TypeVar("Model", bound=Asked)


class QueryReader(Generic[Model]):
    """`parameters` describes the model's fields for OpenAPI."""

    def __init__(self, model: type[Model]) -> None:
        self._model, schema = model, model.model_json_schema()
        self._lists = {n for n, f in model.model_fields.items() if get_origin(f.annotation) is list}
        self.parameters = [
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "description": field.pop("description", ""),
                "schema": {key: v for key, v in field.items() if v is not None},
            }
            for name, field in schema["properties"].items()
        ]

    def __call__(self, request: Request) -> Model:
        values = dict[str, Any]()
        for name, value in request.query_params.multi_items():
            if name in self._lists:
                values.setdefault(name, []).append(value)
            elif value:  # a form sends its empty fields too
                values[name] = value
        try:
            return self._model.model_validate(values)
        except ValidationError as error:
            faults = [fault | {"loc": ("query", *fault["loc"])} for fault in error.errors()]
            raise RequestValidationError(faults) from None
