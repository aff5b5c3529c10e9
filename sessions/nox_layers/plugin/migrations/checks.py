"""The ``migrations`` fixture."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice

import pytest

from nox_layers.errors import UserError, nearest
from nox_layers.plugin.migrations.targets import Row, Target
from nox_layers.plugin.reporting import plainly

_SHOWN = 10


class Migrations:
    """Each check starts from an empty database of its own, and returns it for further questions."""

    def __init__(self, empty: Callable[[], Target]) -> None:
        #: Makes one more empty database.
        self.empty = empty

    def check_fresh(self) -> Target:
        """The schema builds from nothing."""
        with plainly():
            target = self.empty()
            target.build()
            if not target.tables:
                raise UserError("the schema built, but has no table")
        return target

    def check_replay(self, rows: str = "") -> Target:
        """A second run changes neither the schema nor any row. ``rows`` is SQL that runs between the two."""
        target = self.check_fresh()
        with plainly():
            if rows:
                target.execute(rows, "rows")
            definitions, before = target.definitions(), _read(target)
            target.upgrade()
            now, after = target.definitions(), _read(target)
        faults = [f"dropped: {line}" for line in sorted(definitions - now)]
        faults += [f"added: {line}" for line in sorted(now - definitions)]
        for name in sorted(before.keys() & after.keys()):
            columns = [column for column in before[name].columns if column in after[name].columns]
            faults += [f"{name} lost {row}" for row in before[name].lacking_in(after[name], columns)]
            faults += [f"{name} gained {row}" for row in after[name].lacking_in(before[name], columns)]
        _fail("replaying the migrations changed the database", faults)
        return target

    def check_upgrade(
        self, old: Sequence[str] | str | os.PathLike[str], rows: str, *, changed: Collection[str] = ()
    ) -> Target:
        """The rows that ``rows`` (SQL) adds to an old schema are all there after an upgrade.

        ``old`` builds that schema: a command, or the path of a file of SQL. ``changed`` names the tables
        and the columns, as "table.column", that the upgrade is meant to drop, rename or rewrite.
        """
        with plainly():
            target = self.empty()
            if isinstance(old, (str, os.PathLike)):
                target.load(old)
            else:
                target.run(old)
            # Rows that are there already are the migration tool's own, and rightly change.
            bare = _read(target)
            target.execute(rows, "rows")
            added = {name: table.beyond(bare.get(name)) for name, table in _read(target).items()}
            known = {
                *added,
                *(f"{name}.{column}" for name, table in added.items() for column in table.columns),
            }
            for name in sorted(set(changed) - known):
                raise UserError(f"changed names {name!r}, which the old schema lacks. {nearest(name, known)}")
            if not any(table.rows for table in added.values()):
                raise UserError("rows added no row, so there is nothing to check: give INSERT statements")
            target.upgrade()
            after = _read(target)
        faults = []
        for name, table in added.items():
            if table.rows and name not in changed:
                kept = [column for column in table.columns if f"{name}.{column}" not in changed]
                if name not in after:
                    faults.append(f"{name} is gone")
                elif gone := [column for column in kept if column not in after[name].columns]:
                    faults += [f"{name}.{column} is gone" for column in gone]
                else:
                    faults += [f"{name} lost {row}" for row in table.lacking_in(after[name], kept)]
        _fail("old rows did not survive the upgrade (list what it is meant to alter in `changed`)", faults)
        return target


@dataclass
class _Table:
    columns: list[str]
    rows: list[Row]

    def beyond(self, earlier: _Table | None) -> _Table:
        return _Table(self.columns, self._missing_from(earlier, self.columns) if earlier else self.rows)

    def lacking_in(self, other: _Table, columns: list[str]) -> list[dict[str, object]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self._missing_from(other, columns)]

    def _missing_from(self, other: _Table, columns: list[str]) -> list[Row]:
        left, missing = Counter(other._keys(columns)), []
        for key, row in zip(self._keys(columns), self.rows, strict=True):
            left[key] -= 1
            if left[key] < 0:
                missing.append(row)
        return missing

    def _keys(self, columns: list[str]) -> list[Row]:
        places = [self.columns.index(column) for column in columns]
        return [tuple(_comparable(row[place]) for place in places) for row in self.rows]


def _comparable(value: object) -> object:
    """Arrays and JSON cannot be hashed, and NaN differs from itself."""
    if isinstance(value, memoryview):
        return bytes(value)
    return repr(value) if isinstance(value, (list, dict)) or value != value else value


def _read(target: Target) -> dict[str, _Table]:
    return {name: _Table(*table) for name, table in target.contents().items()}


def _fail(headline: str, faults: list[str]) -> None:
    if faults:
        more = [f"and {len(faults) - _SHOWN} more"] if len(faults) > _SHOWN else []
        pytest.fail("\n  ".join([f"{headline}:", *islice(faults, _SHOWN), *more]), pytrace=False)
