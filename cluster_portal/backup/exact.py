"""A format for dumpdata and loaddata: Django's JSON lines, with nothing lost."""

import json
from collections.abc import Iterator
from datetime import datetime, time
from itertools import groupby, islice
from typing import Any

from django.core.serializers import jsonl
from django.core.serializers.base import DeserializedObject
from django.core.serializers.json import DjangoJSONEncoder

from monitoring_app.models import Reading

BATCH = 2000


class Encoder(DjangoJSONEncoder):
    def default(self, o: Any) -> Any:
        # Django's cuts to milliseconds, and the portal compares times that are closer than that.
        return o.isoformat() if isinstance(o, datetime | time) else super().default(o)


class Serializer(jsonl.Serializer):
    def end_object(self, obj: Any) -> None:
        # One write a row. Django's makes one for each token, which takes most of a dump's time.
        row = json.dumps(self.get_dump_object(obj), cls=Encoder, ensure_ascii=False)
        self.stream.write(f"{row}\n")

    def handle_m2m_field(self, obj: Any, field: Any) -> None:
        """Link tables are dumped as tables, which keeps their ids and saves a query a row."""


class ManyReadings(DeserializedObject):
    """Nearly all rows are readings, and loaddata would spend two queries on each."""

    def __init__(self, readings: list[Any]) -> None:
        super().__init__(readings[0])
        self.readings = readings

    def save(self, *args: Any, **options: Any) -> None:
        Reading.objects.bulk_create(self.readings)


class Deserializer(jsonl.Deserializer):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        for model, rows in groupby(super().__iter__(), lambda row: type(row.object)):
            if model is not Reading:
                yield from rows
                continue
            while batch := [row.object for row in islice(rows, BATCH)]:
                yield ManyReadings(batch)
