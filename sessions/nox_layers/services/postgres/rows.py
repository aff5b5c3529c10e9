"""Puts tables and sequences back to the baseline, without disturbing other sessions."""

from __future__ import annotations

import contextlib
import graphlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from nox_layers.services.postgres.baseline import Baseline, Sequence, Table, resized, switch_row_security
from nox_layers.services.postgres.sql import Error, Sql, literal

#: A B-tree with its meta page and one leaf: the only index that VACUUM leaves exactly as it was.
_ONE_LEAF = 2 * 8192

_PREPARE = """
set session_replication_role = replica;
prepare statistics(regclass, int, real, int) as
  update pg_class set relpages = $2, reltuples = $3, relallvisible = $4
  where oid = $1 and (relpages, reltuples, relallvisible) <> ($2, $3, $4)
"""

# A row of nulls, let in by a transaction that then fails, gives each B-tree of an empty table its leaf.
_GROW_LEAVES = """
begin
  update pg_attribute set attnotnull = false where attrelid = {id} and attnum > 0 and attnotnull;
  update pg_class set relchecks = 0, relispartition = false where oid = {id};
  insert into {name} ({columns}) overriding system value select {columns} from (select (null::{name}).*) t;
  raise exception 'undo';
exception when others then null;
end
"""


class Unrestorable(Exception):
    """The database has to be made anew."""


@dataclass
class Restored:
    #: The transactions that did the work, so that it is not later taken for a test's.
    transactions: list[str] = field(default_factory=list)
    #: The work changed the catalog, or moved relations to other files.
    moved: bool = False


class Restorer:
    def __init__(self, sql: Sql, baseline: Baseline) -> None:
        self._sql, self.baseline = sql, baseline
        if sql.is_superuser:
            sql.run(_PREPARE)

    def restore(self, names: set[str], *, toasted: bool = True, reindex: bool = False) -> Restored:
        """``toasted`` says that long values may have been written, which live in tables of their own."""
        tables = [self.baseline.tables[name] for name in sorted(names) if name in self.baseline.tables]
        sequences = [self.baseline.sequences[name] for name in names if name in self.baseline.sequences]
        done = Restored(moved=any(sequence.cached for sequence in sequences))
        try:
            if self._sql.is_superuser:
                self._delete_and_refill(tables, sequences, done, toasted, reindex)
            else:
                self._truncate_and_refill(tables, sequences)
                done.moved = True
        except Error:
            with contextlib.suppress(Error):
                self._sql.run("rollback")
            raise
        return done

    def _delete_and_refill(
        self, tables: list[Table], sequences: list[Sequence], done: Restored, toasted: bool, reindex: bool
    ) -> None:
        """TRUNCATE would make new files, for these tables and all that refer to them: many times as slow."""
        sql = self._sql
        _check_restorable(tables)
        silence, revive = _switch_triggers(tables, "AR")
        done.moved |= bool(silence)
        if tables:
            deletes = [f"delete from only {table.name}" for table in tables]
            done.transactions.append(sql.run(*silence, *deletes, *revive, "select txid_current()") or "")
            # Without this, new rows would land in the holes, and come back in another order.
            self._vacuum(tables, toasted)
        seeded = [table for table in tables if table.rows]
        if seeded:
            done.transactions.append(sql.run("begin", *silence, "select txid_current()") or "")
            for table in seeded:
                sql.copy_in(table.name, table.rows or b"")
            sql.run(*revive, "commit")

        statistics = [
            f"execute statistics({literal(name)}, {pages}, {tuples}, {visible})"
            for table in tables
            for name, (pages, tuples, visible) in table.statistics.items()
        ]
        sizes = [(t.name, t.name, t.size) for t in tables]
        sizes += [(index, index, size) for t in tables for index, (size, _) in t.indexes.items()]
        unchanged = " and ".join(f"pg_relation_size({literal(name)}) = {size}" for _, name, size in sizes)
        verdict = f"select txid_current() || ' ' || ({unchanged or True})"
        transaction, same = (sql.run(*_rewind(sequences), *statistics, verdict) or "").split()
        done.transactions.append(transaction)

        grown = set() if same == "true" else set(resized(sql, sizes))
        if not reindex and (held := grown & self.baseline.tables.keys()):
            raise Unrestorable(f"another session still sees old rows of {min(held)}")
        if self._reindex(tables, grown, reindex):
            sql.run(*statistics)
            done.moved = True

    def _reindex(self, tables: list[Table], grown: set[str], everything: bool) -> bool:
        """An index's size and height go into the cost of a plan, and VACUUM restores neither."""
        trees = [
            (table, index, size)
            for table in tables
            for index, (size, is_btree) in table.indexes.items()
            if is_btree and (everything or index in grown or size > _ONE_LEAF)
        ]
        for _, index, _ in trees:
            self._sql.run(f"reindex index {index}")
        bare = {t.name: t for t, _, size in trees if not t.rows and (everything or size == _ONE_LEAF)}
        for name, table in bare.items():
            block = _GROW_LEAVES.format(
                id=f"{literal(name)}::regclass", name=name, columns=",".join(table.columns)
            )
            self._sql.run(f"do {literal(block)}")
        if bare:
            self._vacuum(list(bare.values()), toasted=False)
        # Last, since the row that grew the leaves went into these too.
        others = [index for table in tables for index, (_, is_btree) in table.indexes.items() if not is_btree]
        for index in others:
            self._sql.run(f"reindex index {index}")
        return bool(trees or others)

    def _vacuum(self, tables: list[Table], toasted: bool) -> None:
        options = ["truncate", "index_cleanup"]
        if self._sql.version >= 14:
            options.append(f"process_toast {toasted}")
        if self._sql.version >= 16:
            options.append("skip_database_stats")
        self._sql.run(f"vacuum ({','.join(options)}) {','.join(table.name for table in tables)}")

    def _truncate_and_refill(self, tables: list[Table], sequences: list[Sequence]) -> None:
        """An ordinary role cannot switch foreign keys off, so what refers to a table goes with it."""
        names = {table.name for table in tables}
        everything = self.baseline.tables
        while more := {t.name for t in everything.values() if names.intersection(t.parents)} - names:
            names |= more
        tables = [everything[name] for name in names]
        _check_restorable(tables)
        seeded = {table.name: table.parents for table in tables if table.rows}
        try:
            order = [name for name in graphlib.TopologicalSorter(seeded).static_order() if name in seeded]
        except graphlib.CycleError:
            raise Unrestorable("seed rows refer to each other in a circle") from None
        silence, revive = _switch_triggers(tables, "AO")
        silence += switch_row_security(tables, "no force")
        revive += switch_row_security(tables, "force")
        truncate = f"truncate {','.join(f'only {name}' for name in names)}" if names else ""
        self._sql.run("begin", "set constraints all immediate", *silence, truncate)
        for name in order:
            self._sql.copy_in(name, everything[name].rows or b"")
        analyses = [f"analyze {table.name}" for table in tables if table.analysed]
        self._sql.run(*revive, *_rewind(sequences), *analyses, "commit")


def settle(sql: Sql, schema: str) -> Baseline:
    """Take the baseline, having first laid the rows out as a reset does, so that the two cannot differ."""
    first = Baseline.take(sql, schema)
    names = first.restorable
    restorer, refused = Restorer(sql, first), set()
    if sql.is_superuser:
        # Emptying a table is safe only if its rows can come back: they may break a NOT VALID constraint.
        refused = {
            table.name for table in first.tables.values() if table.rows and not _takes_its_rows(sql, table)
        }
        restorer.restore(names - refused, reindex=True)
    else:
        with contextlib.suppress(Error, Unrestorable):
            restorer.restore(names)
    baseline = Baseline.take(sql, schema)
    for name in refused:
        baseline.tables[name].rows = None
    return baseline


def _takes_its_rows(sql: Sql, table: Table) -> bool:
    try:
        sql.run("begin", *_switch_triggers([table], "AR")[0], f"delete from only {table.name}")
        sql.copy_in(table.name, table.rows or b"")
    except Error:
        return False
    finally:
        sql.run("rollback")
    return True


def _check_restorable(tables: Iterable[Table]) -> None:
    for table in tables:
        if table.rows is None:
            raise Unrestorable(f"{table.name} cannot be restored in place")


def _switch_triggers(tables: Iterable[Table], firing: str) -> tuple[list[str], list[str]]:
    """Statements that switch off the triggers which would fire, and statements that undo that."""
    words = {"O": "", "A": "always", "R": "replica"}
    found = [(t.name, name, when) for t in tables for name, when in t.triggers.items() if when in firing]
    return (
        [f"alter table only {table} disable trigger {name}" for table, name, _ in found],
        [f"alter table only {table} enable {words[when]} trigger {name}" for table, name, when in found],
    )


def _rewind(sequences: Iterable[Sequence]) -> Iterator[str]:
    for sequence in sequences:
        if sequence.cached:
            # Only this makes other sessions forget the values that they hold.
            yield f"alter sequence {sequence.name} restart"
        yield f"select setval({literal(sequence.name)}, {sequence.value}, {sequence.is_called})"
