"""Reads from the write-ahead log which files of a database were written."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nox_layers.services.postgres.sql import Error, Sql

#: Past this many bytes, looking at every table is quicker than reading the log.
_LONGEST_SPAN = 4 << 20

_INSTALL = """
create schema nox_layers; create extension pg_walinspect schema nox_layers; create sequence nox_layers.flush
"""

# Only flushed records can be read. A rollback does not flush, but a commit of ours does.
_PREPARE = """
set synchronous_commit = local;
prepare position as
  select (here - '0/0') || case when here > pg_current_wal_flush_lsn()
                           then left(setval('nox_layers.flush', 1)::text, 0) else '' end
  from pg_current_wal_insert_lsn() here;
prepare written(pg_lsn, pg_lsn, pg_lsn, xid[]) as
  select string_agg(block_ref, '') from nox_layers.pg_get_wal_records_info($1, $2)
  where case resource_manager
          when 'Heap' then record_type <> 'LOCK' and (record_type <> 'INPLACE' or start_lsn >= $3)
          when 'Heap2' then record_type ^@ 'MULTI_INSERT'
          else resource_manager = 'Sequence' end
    and not xid = any($4)
"""


@dataclass
class Written:
    #: The numbers of the database's own files.
    files: set[int]
    #: Roles, databases or their settings were written.
    shared: bool


def install(sql: Sql) -> bool:
    """Put the reader in a database that no test uses. It takes a superuser, 15 or newer, and contrib."""
    if not sql.is_superuser or sql.version < 15:
        return False
    try:
        sql.run(_INSTALL)
    except Error:
        return False
    return True


class Wal:
    def __init__(self, sql: Sql, start: int) -> None:
        sql.run(_PREPARE)
        self._sql = sql
        #: Where reading resumes, and where the last reset's own records end.
        self._start = self._own_end = start
        self._own: list[str] = []

    def read(self, database: int) -> Written | None:
        """What was written since the last call, or ``None`` if the log cannot tell."""
        end = int(self._sql.run("execute position") or 0)
        if end == self._start:
            return Written(set(), False)
        start, own_end, own = self._start, self._own_end, ",".join(self._own)
        self._start = self._own_end = end
        self._own = []
        if not start or end - start > _LONGEST_SPAN:
            return None
        try:
            blocks = self._sql.run(
                f"execute written({_lsn(start)}, {_lsn(end)}, {_lsn(own_end)}, '{{{own}}}')"
            )
        except Error:  # A checkpoint has recycled that part of the log.
            return None
        found = set(re.findall(rf"rel \d+/({database}|0)/(\d+) ", blocks or ""))
        return Written({int(file) for owner, file in found if owner != "0"}, any(o == "0" for o, _ in found))

    def pass_over(self, transactions: list[str] | None) -> None:
        """Ignore our own writes. Given their transactions, we still see what others wrote meanwhile."""
        self._own_end = position(self._sql)
        if transactions is None:
            self._start = self._own_end
        self._own = [str(int(transaction) & 0xFFFFFFFF) for transaction in transactions or []]


def position(sql: Sql) -> int:
    return int(sql.run("select pg_current_wal_insert_lsn() - '0/0'") or 0)


def segment(sql: Sql, *, ahead: int) -> str:
    """The name of the log's file that holds the place so many bytes from now."""
    return sql.run(f"select pg_walfile_name({_lsn(position(sql) + ahead)})") or ""


def _lsn(position: int) -> str:
    return f"'{position >> 32:X}/{position & 0xFFFFFFFF:X}'"
