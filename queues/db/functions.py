"""This module turns times into numbers in SQL. On SQLite, Django would compute them in Python."""

from typing import Any

from django.db.models import FloatField, Func


class EpochSeconds(Func):
    """This gives whole seconds since 1970, as Slurm counts them."""

    template = "round(date_part('epoch', %(expressions)s))"
    output_field = FloatField()

    def as_sqlite(self, *context: Any, **more: Any) -> Any:
        template = "round((julianday(%(expressions)s) - 2440587.5) * 86400)"
        return self.as_sql(*context, template=template, **more)  # type: ignore[misc]
