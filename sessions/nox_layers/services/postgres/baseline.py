"""The state that a database is reset to. Names identify things, since a rebuild changes their ids."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from nox_layers.services.postgres.sql import Sql, array, in_scope, literal

#: Seed rows held in memory, the smallest tables first. A write to any other table means a new database.
_SEED_BYTES = 64 << 20

_TABLES = """
select format('%I.%I', n.nspname, c.relname) as name, pg_relation_size(c.oid) as size,
  c.relpersistence = 'p' as logged, c.relkind = 'r' as writable, row_security_active(c.oid) as forced,
  exists(select from pg_stats s where (s.schemaname, s.tablename) = (n.nspname, c.relname)) as analysed,
  (select json_object_agg(format('%I.%I', n.nspname, i.relname),
     json_build_array(pg_relation_size(i.oid), i.relam = 403))
   from pg_index x join pg_class i on i.oid = x.indexrelid where x.indrelid = c.oid) as indexes,
  (select json_object_agg(format('%I.%I', n.nspname, i.relname),
     json_build_array(i.relpages, i.reltuples, i.relallvisible))
   from pg_class i where i.oid = any(c.oid || array(select indexrelid from pg_index where indrelid = c.oid))
  ) as statistics,
  array(select format('%I.%I', rn.nspname, r.relname) from pg_constraint k
        join pg_class r on r.oid = k.confrelid join pg_namespace rn on rn.oid = r.relnamespace
        where k.conrelid = c.oid and r.relkind = 'r' and r.oid <> c.oid) as parents,
  (select json_object_agg(quote_ident(tgname), tgenabled) from pg_trigger
   where tgrelid = c.oid and not tgisinternal) as triggers,
  exists(select from pg_rewrite where ev_class = c.oid and ev_enabled in ('A', 'R')) as has_replica_rule,
  array(select quote_ident(attname) from pg_attribute
        where attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = '') as columns,
  c.relkind = 'r' or c.relispopulated as readable
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'm') and {scope} order by 2, 1
"""

_SEQUENCES = """
select format('%I.%I', n.nspname, c.relname) as name, c.relpersistence = 'p' as logged,
  s.seqcache > 1 as cached
from pg_sequence s join pg_class c on c.oid = s.seqrelid join pg_namespace n on n.oid = c.relnamespace
where {scope}
"""


@dataclass
class Table:
    name: str
    size: int
    logged: bool
    analysed: bool
    #: Row security binds even its owner, which we are.
    forced: bool
    #: By name: its size, and whether it is a B-tree.
    indexes: dict[str, tuple[int, bool]]
    #: The planner's relpages, reltuples and relallvisible, for the table and each index.
    statistics: dict[str, tuple[int, float, int]]
    #: The tables that its foreign keys refer to.
    parents: list[str]
    #: When each trigger fires, as in ``pg_trigger.tgenabled``.
    triggers: dict[str, str]
    columns: list[str]
    #: In COPY's format; ``None`` if the table cannot be restored in place.
    rows: bytes | None = None
    digest: str | None = None


@dataclass
class Sequence:
    name: str
    logged: bool
    #: Sessions hold some of its values in advance.
    cached: bool
    value: int = 0
    is_called: bool = False


@dataclass
class Baseline:
    tables: dict[str, Table] = field(default_factory=dict)
    sequences: dict[str, Sequence] = field(default_factory=dict)

    @classmethod
    def take(cls, sql: Sql, schema: str) -> Baseline:
        self, scope, room = cls(), in_scope("c.relnamespace", schema), _SEED_BYTES
        for row in sql.rows(_TABLES.format(scope=scope)):
            restorable = row.pop("writable") & (not row.pop("has_replica_rule"))
            seeded = row.pop("readable") and row["size"]
            row.update({key: row[key] or {} for key in ("indexes", "triggers")})
            table = Table(**row)
            self.tables[table.name] = table
            with _every_row_visible(sql, [table]):
                if seeded:
                    table.digest = sql.run(_digest(table))
                if restorable and table.size <= room:
                    table.rows = sql.copy_out(table.name) if seeded else b""
                    room -= len(table.rows)
        for row in sql.rows(_SEQUENCES.format(scope=scope)):
            (state,) = sql.rows(f"select last_value as value, is_called from {row['name']}")
            self.sequences[row["name"]] = Sequence(**row, **state)
        return self

    @property
    def names(self) -> set[str]:
        return {*self.tables, *self.sequences}

    @property
    def restorable(self) -> set[str]:
        return self.names - {table.name for table in self.tables.values() if table.rows is None}

    @property
    def seeded(self) -> set[str]:
        return {table.name for table in self.tables.values() if table.rows}

    @property
    def analysed(self) -> list[str]:
        return [table.name for table in self.tables.values() if table.analysed]

    def seed_bytes(self, names: set[str]) -> int:
        return sum(self.tables[name].size for name in names if name in self.tables)

    @property
    def unlogged(self) -> set[str]:
        things: list[Table | Sequence] = [*self.tables.values(), *self.sequences.values()]
        return {thing.name for thing in things if not thing.logged}

    def compare(self, sql: Sql, names: set[str], *, statistics: bool = False) -> set[str]:
        """Those of ``names`` that differ from the baseline, found by looking at each."""
        tables = [self.tables[name] for name in names if name in self.tables]
        sizes = [(t.name, t.name, t.size) for t in tables]
        sizes += [(t.name, index, size) for t in tables for index, (size, _) in t.indexes.items()]
        differing = set(resized(sql, sizes))
        checks = [
            f"select {literal(t.name)} where ({_digest(t)}) is distinct from {literal(t.digest)}"
            for t in tables
            if t.digest and t.name not in differing
        ]
        checks += [
            f"select {literal(s.name)} from {s.name}"
            f" where (last_value, is_called) <> ({s.value}, {s.is_called})"
            for s in map(self.sequences.get, names)
            if s
        ]
        # The planner takes more than linear time over a long union.
        with _every_row_visible(sql, [table for table in tables if table.digest]):
            for start in range(0, len(checks), 50):
                differing.update(sql.column(" union all ".join(checks[start : start + 50])))
        if statistics and tables:
            values = ",".join(
                f"({literal(t.name)}, {literal(name)}::regclass, {pages}, {tuples}::real, {visible})"
                for t in tables
                for name, (pages, tuples, visible) in t.statistics.items()
            )
            differing.update(
                sql.column(
                    f"select name from (values {values}) v(name, id, p, t, v) join pg_class on oid = id"
                    " where (relpages, reltuples, relallvisible) <> (p, t, v)"
                )
            )
        return differing


def resized(sql: Sql, expected: list[tuple[str, str, int]]) -> list[str]:
    """Of each (label, relation, size), the labels of the relations that have another size."""
    if not expected:
        return []
    labels, relations, sizes = zip(*expected, strict=True)
    columns = f"{array(labels, 'text')}, {array(relations, 'regclass')}, {array(sizes, 'int8')}"
    return sql.column(
        f"select label from unnest({columns}) v(label, id, size) where pg_relation_size(id) <> size"
    )


def switch_row_security(tables: Iterable[Table], how: str) -> list[str]:
    return [f"alter table {table.name} {how} row level security" for table in tables if table.forced]


@contextlib.contextmanager
def _every_row_visible(sql: Sql, tables: list[Table]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if lift := switch_row_security(tables, "no force"):
            stack.callback(sql.run, "rollback")
            sql.run("begin", *lift)
        yield


def _digest(table: Table) -> str:
    row = "hashtextextended(t.ctid::text || (t.*)::text, 0)"
    return f"select coalesce(sum({row}), 0)::text from only {table.name} t"
