"""The types in the signatures of `Device`, for annotations. The package itself loads none of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypedDict, Union

Consent = Literal["off", "local", "on"]
"""With "off" nothing is recorded, with "local" values stay on the device, and with "on" they are sent."""

Rule = Literal["latest", "any", "sum", "max"]
"""How the values that a metric observes in one window combine."""

Value = Union[str, bool, int, float, Iterable[str], None]
"""Text, a boolean, a number or a set's flags. None stands for the metric's default."""


class Caps(TypedDict, total=False):
    """Limits on the privacy that a device spends. No manifest overrides them."""

    report: float
    daily: float
    lifetime: float
    delta: float


class Crowds(TypedDict, total=False):
    """The crowd metrics that the app allows, and the public keys of their shufflers."""

    metrics: list[str]
    public_labels: list[str]
    first_shuffler: str
    second_shuffler: str


class Spending(TypedDict):
    """What one metric has cost since the state folder was created."""

    metric: str
    reports: int
    epsilon: float


class Cause(TypedDict, total=False):
    """Why a value has not reached the edge. `reason` is a fixed phrase that programs may compare."""

    reason: str
    message: str


class Record(TypedDict):
    """One value or report, and what became of it."""

    metric: str
    recorded: str
    outcome: Literal["held", "kept locally", "queued", "acknowledged", "refused", "dropped"]
    epsilon: float
    cause: Cause | None
    value: str


class Status(TypedDict):
    """What a device has sent and spent. `text` lays it out for the user, and `problem` is empty if all is well."""

    consent: Consent
    spent_today: float
    spending: list[Spending]
    records: list[Record]
    drops: dict[str, int]
    replaced: int
    problem: str
    text: str


class Answer(TypedDict, total=False):
    """One line from hushgram-device."""

    id: int
    ok: bool
    error: Cause
    status: Status
