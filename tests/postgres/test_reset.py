"""After any SQL and a reset, a database cannot be told from a fresh clone."""

import contextlib
import os
import random
import re
import subprocess

import psycopg
import pytest

from nox_layers.services.postgres.own import OwnServers
from nox_layers.services.postgres.reset import Resetter
from nox_layers.services.postgres.rows import Restorer
from nox_layers.services.postgres.shared import SharedServer
from postgres_support import decoy_server, query, spec_for

ROUNDS = int(os.environ.get("RESET_ROUNDS", "20"))
SEED = int(os.environ.get("RESET_SEED", "1"))

SCHEMA = """
create type mood as enum ('sad', 'glad');
create domain label as text not null check (value <> '');
create table authors (id serial primary key, name label unique, mood mood, notes text);
create table books (
  id bigint generated always as identity primary key,
  author int not null references authors on delete cascade, title text not null,
  pages int check (pages > 0), twice int generated always as (pages * 2) stored, tags text[]);
create index on books (author); create index on books (title) where pages > 100;
create index on books using gin (tags);
create table "Odd ""Name'%" (id serial primary key, t text);
create table audit (what text);
create unlogged table sessions (id serial primary key, who text);
create table events (day int, what text, primary key (day, what)) partition by range (day);
create table early partition of events for values from (0) to (50);
create table late partition of events for values from (50) to (100000);
create table numbers (n int primary key, padding text);
create sequence tickets cache 10;
create function note() returns trigger language plpgsql set search_path from current
  as $$ begin insert into audit values (tg_op); return null; end $$;
create trigger note after insert or delete on books for each row execute function note();
create trigger note after insert or delete on authors for each row execute function note();
alter table authors enable always trigger note;
insert into authors (name, notes)
  values ('Émile', repeat(md5('a'), 500)), ('gone', null), (E'tab\\there', '');
delete from authors where name = 'gone';
insert into sessions (who) values ('seed');
insert into numbers select n, md5(n::text) from generate_series(1, 600) n;
update numbers set padding = 'moved' where n % 7 = 0;
analyze numbers;
create materialized view counts as select count(*) from books;
"""
ODD = '''"Odd ""Name'%"'''
WRITES = [
    "insert into authors (name) values ('a{n}')",
    "insert into authors (name) values ('Émile')",
    "insert into books (author, title, pages, tags)"
    " select 1, md5(g::text), g, '{{x}}' from generate_series(1, {n}) g",
    "update authors set notes = (select string_agg(md5(g::text), '') from generate_series(1, {n}) g)",
    "delete from authors where id = 1",
    "begin; insert into books (author, title) values (1, 'undone'); rollback",
    "begin; update numbers set padding = 'undone' where n < {n}; rollback",
    f"insert into {ODD} (t) select 'x' from generate_series(1, {{n}})",
    f"copy {ODD} (t) from stdin",
    "insert into sessions (who) values ('{n}')",
    "update sessions set who = 'other'",
    "insert into events values ({n}, 'x')",
    "delete from numbers where n % 5 = {n} % 5",
    "select nextval('tickets')",
    "select nextval('sessions_id_seq')",
    "select setval('authors_id_seq', {n})",
    "select * from authors for update",
]
STRUCTURE = [
    "create table extra{n} (id serial primary key, author int references authors, m mood)",
    "create temporary table scrap (n int)",
    "create index on authors (mood)",
    "create function f{n}() returns int language sql as 'select 1'",
    "alter table books add column c{n} int default {n}",
    "alter table authors disable trigger note",
    "alter sequence tickets increment 5",
    "alter type mood add value 'v{n}'",
    "drop table audit",
    "truncate books restart identity",
    "truncate authors cascade",
    "analyze authors, books",
    "delete from numbers where n > 9; analyze numbers",
    "vacuum full numbers",
    "vacuum books",
    "reindex table books",
    "comment on table books is '{n}'",
    "grant select on books to public",
    "insert into books (author, title) values (1, 'x'); refresh materialized view counts",
    "begin; insert into audit values ('prepared'); prepare transaction 'p{n}'",
]
DATABASE = [
    "alter database {database} set work_mem = '{n}MB'",
    "alter database {database} set default_transaction_read_only = on",
    "revoke connect on database {database} from public",
    "create schema s{n}",
    "drop schema public cascade; create schema public",
    "alter default privileges grant select on tables to public",
    "select lo_from_bytea(0, 'x')",
]
SERVER = [
    "create role r{n}; grant all on books to r{n}; grant connect on database {database} to r{n}",
    "alter role postgres set enable_seqscan = off",
    "alter role postgres password 'other'",
    "alter system set random_page_cost = {n}",
    "create database d{n}",
    "create extension citext",
    "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'nox-layers'",
]
PLANS = [
    "select * from authors a join books b on b.author = a.id order by b.id",
    "select * from books where title = 'x' and pages > 200",
    "select * from books where tags @> '{x}'",
    f"select id from {ODD} order by id",
    "select * from numbers join events on day = n where padding = 'moved' order by n",
    "select * from sessions, audit",
]
# Where new rows land, and which numbers they get.
PROBES = [
    "insert into authors (name) values ('probe') returning ctid::text, id",
    "insert into books (author, title) values (1, 'probe') returning ctid::text, id",
    "insert into numbers values (0, 'probe') returning ctid::text, nextval('tickets')",
    "insert into sessions (who) values ('probe') returning ctid::text, id",
]
SERVER_STATE = """
select rolname::text from pg_roles union all select datname from pg_database where datname !~ '^nox_layers'
union all select sourcefile from pg_file_settings where sourcefile ~ 'auto' order by 1
"""


def observe(address, spec):
    only = ["--schema", address.schema] if address.schema else ["--create"]
    command = [f"{spec.programs}/pg_dump", *only, address.url()]
    dump = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    seen = [line for line in dump.splitlines() if not re.match(r"\\(un)?restrict ", line)]
    with psycopg.connect(address.url()) as connection:
        queries = [*(f"explain {query}" for query in PLANS), *PROBES, "select gid from pg_prepared_xacts"]
        queries += ["select current_setting('work_mem')", *([SERVER_STATE] if address.socket else [])]
        seen += [str(row) for query in queries for row in connection.execute(query)]
    if address.user != "postgres":  # Without the log, the room that a rolled-back row took goes unnoticed.
        seen = [re.sub(r"^\('\(\d+,\d+\)'", "", line) for line in seen]
    return [line.replace(address.schema or address.database, "ours") for line in seen]


def apply(dsn, statements):
    with contextlib.closing(psycopg.connect(dsn, autocommit=True)) as connection:
        connection.execute("set lock_timeout = '50ms'")
        for statement in statements:
            try:
                if statement.startswith("copy"):
                    with connection.cursor().copy(statement) as copy:
                        copy.write("a\nb\n")
                else:
                    connection.execute(statement)
            except psycopg.Error:
                connection.rollback()


@pytest.fixture(scope="module")
def decoy(tmp_path_factory):
    with decoy_server(tmp_path_factory.mktemp("decoy")) as decoy:
        yield decoy
        assert decoy.is_pristine


@pytest.fixture
def schema():
    return SCHEMA


@pytest.fixture
def source(request, tmp_path, monkeypatch, schema):
    # A source takes its process's variables for its own.
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    (tmp_path / "schema.sql").write_text(schema, encoding="utf-8")
    spec = spec_for(tmp_path, schema=str(tmp_path / "schema.sql"))
    if request.param == "own":
        source = OwnServers(spec)
        source.build(tmp_path)
    else:
        source = SharedServer(
            spec_for(tmp_path, schema=spec.schema, dsn=request.getfixturevalue("decoy").url(request.param))
        )
    with contextlib.closing(source), contextlib.ExitStack() as stack:
        source.open(str(tmp_path))

        def lease():
            address, site = source.lease("w", stack)
            return address, stack.enter_context(contextlib.closing(Resetter(site())))

        yield request.param, spec, lease


@pytest.mark.parametrize("source", ["own", "postgres", "maker", "guest"], indirect=True)
def test_random_sql_leaves_no_trace(source):
    kind, spec, lease = source
    (fresh, _), (address, resetter) = lease(), lease()
    expected = observe(fresh, spec)
    unusual = STRUCTURE + (DATABASE if kind != "guest" else []) + (SERVER if kind == "own" else [])
    chance, ways = random.Random(f"{SEED} {kind}"), set()
    chance.shuffle(unusual)
    rounds = ROUNDS * 2 if kind == "own" else ROUNDS // 2

    for number in range(rounds):
        statements = chance.choices(WRITES, k=chance.randint(1, 5))
        if number % 4:
            statements += [
                unusual[(number - number // 4) % len(unusual)],
                *chance.choices(unusual, k=number % 4 // 3),
            ]
        chance.shuffle(statements)
        sizes = [1, 3, 70, 900]
        statements = [each.format(n=chance.choice(sizes), database=address.database) for each in statements]
        has_pool = chance.random() < 0.4
        with (
            psycopg.connect(address.url(), autocommit=True)
            if has_pool
            else contextlib.nullcontext() as pooled
        ):
            resetter.reset(lambda work: [], after_test=False)
            if pooled:
                pooled.execute("select nextval('tickets')")
            apply(address.url(), statements)
            way, _ = resetter.reset(lambda work: [], after_test=True)
            ways.add(way)
            assert observe(address, spec) == expected, (way, statements)
            if pooled and kind != "maker" and not any("terminate" in each for each in statements):
                assert pooled.execute("select nextval('tickets')").fetchone() == (11,), (way, statements)

    assert ways >= {"own": {"log", "compare", "drop", "rebuild", "clone"}, "postgres": {"log"}}.get(
        kind, {"compare"}
    )


@pytest.mark.parametrize("source", ["own", "maker"], indirect=True)
def test_a_snapshot_becomes_the_state_to_return_to(source):
    _, _, lease = source
    address, resetter = lease()
    with psycopg.connect(address.url(), autocommit=True) as app:
        app.execute(
            "insert into books (author, title) values (1, 'seed'); create table made_by_seed as select 1 n"
        )
        resetter.snapshot(lambda work: [])
        for damage in (
            "delete from books",
            "drop table books, made_by_seed cascade",
            "truncate made_by_seed",
        ):
            query(address.url(), damage)
            resetter.reset(lambda work: [], after_test=True)
            assert app.execute("select title, n from books, made_by_seed").fetchall() == [("seed", 1)]


@pytest.mark.parametrize(
    "source, schema", [("own", "create table a (n int); create table b ()")], indirect=["source"]
)
def test_a_write_during_one_reset_is_undone_by_the_next(source, monkeypatch):
    address, resetter = source[2]()
    restore = Restorer.restore

    def beside_a_late_request(*args, **options):
        monkeypatch.setattr(Restorer, "restore", restore)
        query(address.url(), "insert into b default values")
        return restore(*args, **options)

    monkeypatch.setattr(Restorer, "restore", beside_a_late_request)
    query(address.url(), "insert into a values (1)")
    resetter.reset(lambda work: [], after_test=True)
    resetter.reset(lambda work: [], after_test=False)
    assert query(address.url(), "select count(*) from b") == [(0,)]


RARE = """
create table parts (day int primary key, n int generated by default as identity) partition by range (day);
create table part partition of parts for values from (0) to (9);
create table uses (day int references parts deferrable, n int) partition by list (n);
create table use partition of uses default;
create table parent (n int, words text[]); create table child () inherits (parent);
create table secret (n int); create policy own on secret using (n > 1);
create table ring (id int primary key, next int references ring);
insert into parts values (1); insert into uses values (1, 1); insert into secret values (1), (2);
insert into parent values (1, '{a,NULL}'); insert into child values (2); insert into ring values (1, 2), (2, 1);
create materialized view total as select 1 id, sum(n) from parent; create unique index on total (id);
select lo_from_bytea(77, 'seed');
"""
SEEN = """
select (select json_agg(p) from parts p), (select json_agg(u) from uses u), (select json_agg(s) from secret s),
  (select json_agg(p) from parent p), (select json_agg(r) from ring r), (select sum from total),
  (select json_object_agg(oid, lo_get(oid)) from pg_largeobject_metadata), (select last_value from parts_n_seq)
"""
DAMAGE = [
    "insert into parts values (2); insert into uses values (2, 2)",
    "delete from uses; update parts set day = 3",
    "update parent set n = 9",
    "update secret set n = 9",
    "update ring set next = id",
    "update child set n = 5; refresh materialized view concurrently total",
    "select lo_put(77, 0, 'x')",
    "select lo_unlink(77), lo_create(0)",
]
# Our own sessions start with these too.
SETTINGS = """
alter database test set array_nulls = off; alter database test set idle_in_transaction_session_timeout = 1;
alter table parent add doc xml default xmlparse(content 'a<b/>');
alter database test set xmloption = document
"""


@pytest.mark.parametrize("has_pool", [False, True])
@pytest.mark.parametrize(
    "source, schema",
    [
        ("own", RARE + SETTINGS),
        ("maker", RARE),
        ("maker", RARE + "alter table secret enable row level security, force row level security"),
    ],
    indirect=["source"],
    ids=["own", "maker", "forced"],
)
def test_rarer_objects_come_back(source, has_pool):
    address, resetter = source[2]()
    dsn = address.url()
    expected = query(dsn, SEEN)
    with psycopg.connect(dsn, autocommit=True) if has_pool else contextlib.nullcontext():
        for damage in DAMAGE:
            query(dsn, damage)
            assert query(dsn, SEEN) != expected
            resetter.reset(lambda work: [], after_test=True)
            assert query(dsn, SEEN) == expected, damage
