"""Ends what other sessions left open in a database, and spares the idle ones that pools hold."""

from __future__ import annotations

import json

from nox_layers.errors import UserError
from nox_layers.services.lifecycle import poll
from nox_layers.services.postgres.address import Address
from nox_layers.services.postgres.client import MARK, SETTLE, Tidy
from nox_layers.services.postgres.sql import OUR_ROLE, Sql, literal

#: For a session that is just closing, and then for an app server's request that is under way.
_MOMENT, _PATIENCE = 0.005, 0.5
_LONGEST_END = 30

_PREPARE = """
prepare sessions(oid, int) as select json_build_array(
  (select json_object_agg(pid, case
     when state is distinct from 'idle' or pid in (select pid from pg_lock_status()) then 'busy'
     when query ^@ '{mark}' then 'settled' else 'used' end)
   from pg_stat_get_activity(null)
   where datid = $1 and pid not in ($2, pg_backend_pid())
     and backend_type in ('client backend', 'walsender') {ours}),
  array(select gid from pg_prepared_xact() p where dbid = $1 {ours_prepared}))
"""

# In a shared database, ours are the sessions that carry our name or hold a lock in our schema.
_LOCKS = "from pg_locks l join pg_class c on c.oid = l.relation where relnamespace = to_regnamespace({0})"


class Sessions:
    def __init__(self, admin: Sql, address: Address) -> None:
        self._admin = admin
        #: The sessions at the last look, and at the end of the last reset.
        self._present: dict[str, str] = {}
        self._old: set[str] = set()
        self._prepared: list[str] = []
        ours = ours_prepared = ""
        if address.schema:
            schema = literal(address.schema)
            locks = _LOCKS.format(schema)
            ours = f"and usesysid = {OUR_ROLE} and (application_name = {schema}"
            ours += f" or pid in (select l.pid {locks}))"
            ours_prepared = (
                "and transaction in (select transactionid from pg_locks"
                f" where virtualtransaction in (select virtualtransaction {locks}))"
            )
        admin.run(_PREPARE.format(ours=ours, ours_prepared=ours_prepared, mark=MARK))

    def _look(self, database: int, own: int) -> dict[str, str]:
        """The state of each session. A busy one is at work, in a transaction, or holds a lock."""
        found, self._prepared = json.loads(self._admin.run(f"execute sessions({database}, {own})") or "")
        self._present = dict(found or {})
        return self._present

    def quieten(self, database: int, work: Sql, tidy: Tidy) -> bool:
        """Leave no transaction, lock or session state. Returns whether that took ending a session."""

        def busy() -> list[str]:
            return [pid for pid, state in self._look(database, work.pid).items() if state == "busy"]

        self._old, ended = set(self._present), False
        if not poll(lambda: not busy(), _MOMENT):
            tidy(dict.fromkeys(busy(), "select pg_advisory_unlock_all()"))
            if not poll(lambda: not busy(), _PATIENCE):
                ended = True
                self._end(busy(), database, work.pid)
        if used := [pid for pid, state in self._present.items() if state == "used"]:
            tidy(dict.fromkeys(used, SETTLE))
        self.roll_back_prepared(work)
        return ended

    def roll_back_prepared(self, work: Sql) -> None:
        """Those that the last look found."""
        for name in self._prepared:
            work.run(f"rollback prepared {literal(name)}")

    def lasting(self, database: int, own: int) -> list[str]:
        """The sessions that stay connected, as a pool's do."""
        poll(lambda: not self._look(database, own), 4 * _MOMENT)
        return list(self._look(database, own))

    def refresh(self, database: int, own: int, tidy: Tidy, settings: dict[str, str | None]) -> None:
        """Sessions opened while a test's setting was in force still have it."""
        calls = ",".join(f"set_config({literal(k)}, {literal(v or '')}, false)" for k, v in settings.items())
        newcomers = set(self.lasting(database, own)) - self._old
        self._end(
            list(newcomers.difference(tidy(dict.fromkeys(newcomers, f"select {calls}")))), database, own
        )

    def end_all(self, database: int) -> None:
        self._end(list(self._look(database, 0)), database, 0)

    def _end(self, pids: list[str], database: int, own: int) -> None:
        # With a timeout, pg_terminate_backend itself waits in steps of 100 ms.
        self._admin.run(f"select pg_terminate_backend(pid) from unnest('{{{','.join(pids)}}}'::int[]) pid")
        if not poll(lambda: self._look(database, own).keys().isdisjoint(pids), _LONGEST_END):
            raise UserError(f"a PostgreSQL session did not end in {_LONGEST_END}s")
