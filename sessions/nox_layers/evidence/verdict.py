"""The one verdict, from which the summary, every report and the exit code come."""

from collections.abc import Sequence

from nox_layers.evidence.records import Record

_RAN_NOTHING = ("gated", "empty")


def fails(record: Record) -> bool:
    if record.status in _RAN_NOTHING:
        if record.named and not record.optional:
            return True
        return record.strict and not (record.status == "empty" and record.filtered)
    return record.status in ("failed", "incomplete")


def reasons_to_fail(records: Sequence[Record]) -> list[str]:
    """Empty when the run is green."""
    if failed := [record for record in records if fails(record)]:
        return [
            f"{record.name} {'failed' if record.status == 'failed' else f'is {record.status}'}"
            for record in failed
        ]
    asked = [record for record in records if record.status != "not-selected"]
    if not asked:
        return ["no layer was there to run"]
    if _ran_nothing([record for record in asked if not record.is_check] or asked):
        return ["no test ran"]
    # A command layer never gets the filter, so its pass says nothing of it.
    if _ran_nothing([record for record in asked if record.narrowed]):
        return ["the filter left no test to run"]
    return []


def _ran_nothing(records: Sequence[Record]) -> bool:
    is_required = not all(record.optional for record in records)
    return is_required and all(record.status in _RAN_NOTHING for record in records)
