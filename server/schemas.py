"""The requests and answers of the routes, from which the OpenAPI schema is made."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
)

from . import limits


def _as_text(value: object) -> object:
    return str(value) if type(value) is int and value.bit_length() <= 256 else value


def _expecting(what: str) -> WrapValidator:
    """One error for a field that has several forms, in place of one for each form."""

    def validate(value: object, handler: Callable[[object], object]) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"it should be {what}") from None

    return WrapValidator(validate)


Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=limits.TEXT)]
Id = Annotated[Text, BeforeValidator(_as_text, json_schema_input_type=Text | int)]
Names = Annotated[list[Text], Field(max_length=limits.NAMES)]
Ids = Annotated[list[Id], Field(max_length=limits.IDS, fail_fast=True)]
Length = Annotated[int, Field(ge=1, le=limits.K, description="The length of the list.")]

_ID = {"type": ["string", "integer"], "minLength": 1, "maxLength": limits.TEXT}
_EVENT_FIELDS = {
    "item_id": _ID,
    "timestamp": {
        "type": ["string", "number"],
        "description": "ISO 8601, or a Unix time. Without a zone it is in the dataset's.",
        "examples": ["2024-05-06T08:30:00Z"],
    },
    "utc_offset": {"type": ["integer", "string"], "description": "Minutes east of UTC, or +09:00."},
    "latitude": {"type": "number", "minimum": -90, "maximum": 90},
    "longitude": {"type": "number", "minimum": -180, "maximum": 180},
    "category": {"type": "string"},
    "domain": {"type": "string"},
    "behaviour": {"type": ["string", "array"], "items": {"type": "string"}},
    "rating": {"type": "number"},
    "order": {"type": "number"},
}


def _event_schema(**more: object) -> WithJsonSchema:
    """The log of live events checks these fields itself, since it knows what the dataset needs."""
    example = dict.fromkeys(more, "42") | {"item_id": "cafe-7", "timestamp": "2024-05-06T08:30:00Z"}
    return WithJsonSchema(
        {
            "type": "object",
            "properties": more | _EVENT_FIELDS,
            "required": [*more, "item_id"],
            "additionalProperties": False,
            "examples": [example],
        }
    )


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class ListQuery(Asked):
    user: Id = ""
    """Whose list. Leave it out for a stranger's."""
    k: Length = 10
    at: Id | None = None
    """When the request is made, such as `now` or `2012-04-03 18:00`. Without a zone it is local."""
    near: Text | None = None
    """`LATITUDE,LONGITUDE`, which stand in for the user's last place."""
    within_km: Annotated[float, Field(gt=0)] | None = None
    """Keep the items this close to `near`, or else to the user's last place."""
    category: Names = []
    """Keep the items in these categories. `*` is any text."""
    exclude: Ids = []
    """Leave out the items with these ids."""
    behaviours: Names = []
    """What the user should do with the items, for a model that can be asked."""
    new_only: bool = False
    """Leave out the items that the user has visited."""
    explain: bool = False
    """Give each item's `reason`."""


class ListRequest(ListQuery):
    at: Annotated[Text | StrictFloat, _expecting("text or a Unix time")] | None = None  # type: ignore[assignment]
    """When the request is made: `now`, a time such as `2012-04-03 18:00`, or a Unix time."""
    near: Annotated[Text | tuple[float, float], _expecting("[latitude, longitude]")] | None = None  # type: ignore[assignment]
    """The latitude and the longitude, which stand in for the user's last place."""
    candidates: Ids | None = None
    """Keep the items with these ids."""
    history: (
        Annotated[
            list[Annotated[dict[str, Any], _event_schema()]],
            Field(max_length=limits.HISTORY, fail_fast=True),
        ]
        | None
    ) = None
    """Events in place of the user's stored ones. They serve this request only."""
    append: bool = False
    """Add `history` to the stored events instead."""


class ListRequests(Asked):
    requests: Annotated[list[ListRequest], Field(max_length=limits.REQUESTS, fail_fast=True)]

    model_config = ConfigDict(json_schema_extra={"examples": [{"requests": [{"user": "42"}]}]})


class SimilarQuery(Asked):
    item: Id
    k: Length = 10


class NewEvents(Asked):
    events: Annotated[
        list[Annotated[dict[str, Any], _event_schema(user_id=_ID)]],
        Field(max_length=limits.EVENTS, fail_fast=True),
    ]


class Item(BaseModel):
    """Every column of the dataset's table of places or items comes with it."""

    model_config = ConfigDict(extra="allow")

    item_id: str
    score: float
    distance_km: float | None = Field(None, description="From `near`, if that was given.")
    reason: str = Field("", description="With `explain`. It is empty if the model cannot say.")


class _List(BaseModel):
    fallback: bool = Field(description="Whether the model could read nothing of the user.")
    items: list[Item]
    warnings: list[str] = []


class OneList(_List):
    model: str


class UsersList(_List):
    user: str


class ManyLists(BaseModel):
    model: str
    results: list[UsersList] = Field(description="One for each request, in their order.")


class Neighbours(BaseModel):
    model: str
    items: list[Item]


class Stored(BaseModel):
    received: int
    new: int = Field(description="Those that were not stored before, nor are of a forgotten user.")


class Served(BaseModel):
    dataset: str
    model: str


class Datasets(BaseModel):
    datasets: list[Served]


class Health(BaseModel):
    status: str


class Fault(BaseModel):
    loc: list[str | int] = Field(description="The path to the field at fault.")
    msg: str


class Refusal(BaseModel):
    detail: list[Fault]
