"""The scheduler against workers that follow xdist's protocol on a simulated clock."""

import random
from types import SimpleNamespace

import pytest

from nox_layers.plugin.workers import choice, units
from nox_layers.plugin.workers.options import Options
from nox_layers.plugin.workers.scheduler import Scheduler
from nox_layers.plugin.workers.timings import Timings


class Item:
    parent = None

    def __init__(self, nodeid, seconds=0.1, scope="function", marks=()):
        self.nodeid, self.seconds, self.own_markers = nodeid, seconds, [mark.mark for mark in marks]
        self._fixtureinfo = SimpleNamespace(name2fixturedefs={"it": [SimpleNamespace(scope=scope)]})

    def getparent(self, kind):
        return None


def file(name, count, seconds=0.1, **more):
    return [Item(f"{name}.py::test_{number}", seconds, **more) for number in range(count)]


class Node:
    def __init__(self, number):
        self.gateway = SimpleNamespace(id=f"gw{number}")
        self.queue, self.shutting_down, self.running = [], False, None

    def send_runtest_some(self, indices):
        assert not self.shutting_down
        self.queue += indices

    def shutdown(self):
        self.shutting_down = True


def simulate(items, workers, *, known=True, crashing=(), dist="no", **options):
    """Each test's worker, start and end."""
    plan = units.Units(items, dist)
    scheduler = Scheduler(plan, [item.seconds if known else None for item in items], workers, **options)
    nodes, now, ran = [], 0, {}

    def start_worker(number):
        nodes.append(Node(number))
        scheduler.add_node(nodes[-1])
        scheduler.add_node_collection(nodes[-1], plan.ids)
        if scheduler.collection_is_completed:
            scheduler.schedule()

    for number in range(workers):
        start_worker(number)
    while not scheduler.tests_finished:
        for node in nodes:
            if node.running is None and len(node.queue) >= (1 if node.shutting_down else 2):
                item = node.running = items[node.queue.pop(0)]
                assert item.nodeid not in ran
                ran[item.nodeid] = (node.gateway.id, now, now + item.seconds)
        node = min((node for node in nodes if node.running), key=lambda node: ran[node.running.nodeid][2])
        item, node.running, now = node.running, None, ran[node.running.nodeid][2]
        if item.nodeid in crashing:
            nodes.remove(node)
            assert scheduler.remove_node(node) == item.nodeid
            if not scheduler.tests_finished:
                start_worker(len(ran) + workers)
        else:
            scheduler.mark_test_complete(node, 0, item.seconds)
    assert set(ran) == set(plan.ids)
    return ran


def end_of(ran):
    return max(end for _, _, end in ran.values())


def workers_of(ran, prefix):
    return {worker for test, (worker, _, _) in ran.items() if test.startswith(prefix)}


def test_the_longest_file_starts_first_and_nothing_waits_behind_it():
    items = [*file("a", 1, 3), *file("b", 1, 3), *file("c", 1, 3), *file("z", 1, 10)]
    assert end_of(simulate(items, 2)) == 10


@pytest.mark.parametrize("known", [True, False])
def test_a_lone_file_is_split_evenly(known):
    assert end_of(simulate(file("a", 40), 4, known=known)) <= 1.31


@pytest.mark.parametrize(
    ("scope", "options", "workers"),
    [
        ("module", {}, 1),
        ("session", {}, 2),
        ("module", {"dist": "load"}, 2),
        ("function", {"dist": "loadfile"}, 1),
        ("function", {"splittable": []}, 1),
    ],
)
def test_a_file_is_split_only_where_that_is_safe(scope, options, workers):
    assert len(workers_of(simulate(file("a", 20, scope=scope), 2, **options), "a")) == workers


def test_a_repeatable_run_does_not_depend_on_timing():
    def placement(seed):
        chance = random.Random(seed)
        items = [item for name in "abcdefg" for item in file(name, 5, chance.random())]
        return {test: worker for test, (worker, _, _) in simulate(items, 3, repeatable=True).items()}

    assert placement(1) == placement(2)


@pytest.mark.parametrize("seed", range(60))
def test_every_rule_holds_for_random_suites(seed):
    chance = random.Random(seed)
    marks = [[], [], [], [], [pytest.mark.serial], [pytest.mark.xdist_group("g")]]
    items = []
    for number in range(chance.randint(1, 8)):
        scope = chance.choice(["function", "module"])
        for item in file(f"{scope}{number}", chance.randint(1, 25), scope=scope):
            item.seconds = chance.choice([0.0002, 0.01, 1])
            item.own_markers = [mark.mark for mark in chance.choice(marks)] if seed % 2 else []
            items.append(item)
    crashing = {item.nodeid for item in items if seed % 3 == 0 and chance.random() < 0.1}
    ran = simulate(
        items, chance.randint(2, 5), known=seed % 5 > 0, crashing=crashing, repeatable=seed % 7 == 0
    )

    def marked(name):
        return [item.nodeid for item in items if any(mark.name == name for mark in item.own_markers)]

    for test in marked("serial"):
        _, start, end = ran[test]
        assert [other for other, (_, a, b) in ran.items() if a < end and start < b] == [test]
    if not crashing:
        assert len({ran[test][0] for test in marked("xdist_group")}) <= 1
    count = chance.randint(1, 6)
    shards = [units.shard(chance.sample(items, len(items)), index + 1, count) for index in range(count)]
    assert sorted(item.nodeid for shard in shards for item in shard) == sorted(ran)


def test_one_large_file_is_shared_between_shards():
    items = file("a", 90)
    assert [len(units.shard(items, index, 3)) for index in (1, 2, 3)] == [30, 30, 30]


@pytest.mark.parametrize(
    ("seconds", "options", "count"),
    [
        (1, Options(cpus=4), 4),
        (0.0002, Options(cpus=4), 1),
        (0.004, Options(cpus=64), 3),
        (1, Options(cpus=64), 40),
        (1, Options(cpus=64, free_memory=350 << 30, memory=100 << 30), 3),
        (1, Options(cpus=64, free_memory=0), 1),
    ],
)
def test_size_follows_cpus_memory_and_work(seconds, options, count):
    assert choice.size(options, units.Units(file("a", 40)), [seconds] * 40, spawn=False)[0] == count


def test_timings_survive_a_partial_run_and_a_damaged_file(tmp_path):
    path = tmp_path / "timings.json"
    path.write_text('{"version": 1, "files": [')
    Timings(str(path)).save({"a.py::slow": 2, "a.py::quick": 0.001, "b.py::slow": 1}, whole=True)
    Timings(str(path)).save({"b.py::slow": 3}, whole=False)
    estimates = Timings(str(path)).estimate(["a.py::slow", "a.py::new", "b.py::slow", "c.py::new"])
    assert estimates == pytest.approx([2, 0.001, 3, None], abs=0.001)
