"""These model fields return the same types as the records that they were filled from."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
from django.db import models

from queues.scheduler.records import (
    UNLIMITED,
    GpuRecord,
    GresRecord,
    IdentityRecord,
    LayoutRecord,
    LicenseRecord,
    LimitRecord,
    ShapeRecord,
    StepRecord,
)
from queues.scheduler.settings import PolicyRecord, PreemptionRecord, SchedulingRecord

Item = TypeVar("Item")


if TYPE_CHECKING:
    _BigIntegerField = models.BigIntegerField[float | None, float | None]
else:
    _BigIntegerField = models.BigIntegerField


class LimitField(_BigIntegerField):
    """NULL is unknown. UNLIMITED is stored as the largest integer, so that it sorts last."""

    def from_db_value(self, value: int | None, *_: object) -> float | None:
        return UNLIMITED if value == self.MAX_BIGINT else value

    def get_prep_value(self, value: Any) -> Any:
        return super().get_prep_value(self.MAX_BIGINT if value == UNLIMITED else value)


class RecordField(models.JSONField, Generic[Item]):
    reader: msgspec.json.Decoder[Item]

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> Item: ...  # type: ignore[override]

    def from_db_value(self, value: str | None, *_: object) -> Item | None:
        return None if value is None else self.reader.decode(value)

    def get_prep_value(self, value: Any) -> Any:
        return msgspec.to_builtins(value)


class IdentityField(RecordField[IdentityRecord | None]):
    reader = msgspec.json.Decoder(IdentityRecord | None)


class LayoutField(RecordField[LayoutRecord | None]):
    reader = msgspec.json.Decoder(LayoutRecord | None)


class PolicyField(RecordField[PolicyRecord]):
    reader = msgspec.json.Decoder(PolicyRecord)


class PreemptionField(RecordField[PreemptionRecord]):
    reader = msgspec.json.Decoder(PreemptionRecord)

    def get_default(self) -> PreemptionRecord:
        return PreemptionRecord()


class SchedulingField(RecordField[SchedulingRecord]):
    reader = msgspec.json.Decoder(SchedulingRecord)

    def get_default(self) -> SchedulingRecord:
        """The default is not an argument, so that migrations need not import its class."""
        return SchedulingRecord()


class ShapeField(RecordField[ShapeRecord | None]):
    reader = msgspec.json.Decoder(ShapeRecord | None)
    usual = msgspec.to_builtins(ShapeRecord())

    def get_prep_value(self, value: Any) -> Any:
        """Defaults are left out, since every waiting job has a shape and sets little of it."""
        whole = super().get_prep_value(value)
        return whole and {name: one for name, one in whole.items() if one != self.usual[name]}


class TupleField(RecordField[tuple[Item, ...]]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"default": tuple, **kwargs})


class LicensesField(TupleField[LicenseRecord]):
    reader = msgspec.json.Decoder(tuple[LicenseRecord, ...])


class NamesField(TupleField[str]):
    reader = msgspec.json.Decoder(tuple[str, ...])


class IndicesField(TupleField[int]):
    reader = msgspec.json.Decoder(tuple[int, ...])


class GpusField(TupleField[GpuRecord]):
    reader = msgspec.json.Decoder(tuple[GpuRecord, ...])


class GresField(TupleField[GresRecord]):
    reader = msgspec.json.Decoder(tuple[GresRecord, ...])


class LimitsField(TupleField[LimitRecord]):
    reader = msgspec.json.Decoder(tuple[LimitRecord, ...])


class StepsField(TupleField[StepRecord]):
    reader = msgspec.json.Decoder(tuple[StepRecord, ...])


class AmountsField(TupleField[tuple[str, int]]):
    reader = msgspec.json.Decoder(tuple[tuple[str, int], ...])


class WaitsField(RecordField[tuple[tuple[str, int], ...] | None]):
    reader = msgspec.json.Decoder(tuple[tuple[str, int], ...] | None)


class MarksField(RecordField[tuple[tuple[int, int], ...] | None]):
    reader = msgspec.json.Decoder(tuple[tuple[int, int], ...] | None)
