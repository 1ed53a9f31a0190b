"""Times as numbers in a query. On SQLite, Django's own arithmetic on times runs in Python."""

from typing import Any

from django.db.models import FloatField, Func


class EpochSeconds(Func):
    """Since 1970, and whole, like Slurm's."""

    template = "round(date_part('epoch', %(expressions)s))"
    output_field = FloatField()

    def as_sqlite(self, *context: Any, **more: Any) -> Any:
        template = "round((julianday(%(expressions)s) - 2440587.5) * 86400)"
        return self.as_sql(*context, template=template, **more)  # type: ignore[misc]
