import os

import pytest

from nox_layers.system import sizing

GIB = 1 << 30


@pytest.fixture
def system(project, monkeypatch):
    """A machine with 64 CPUs and 100 GiB free."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    return project.write({"proc/meminfo": f"MemTotal: 1 kB\nMemAvailable: {100 << 20} kB\n"})


def test_without_limits_the_whole_machine_counts(system):
    system.write(
        {
            "proc/self/cgroup": "0::/\n",
            "sys/fs/cgroup/cpu.max": "max 100000\n",
            "sys/fs/cgroup/memory.max": "max\n",
            "sys/fs/cgroup/memory.current": "5\n",
        }
    )
    assert sizing.usable_cpus(system.root) == 64
    assert sizing.free_memory(system.root) == 100 * GIB


def test_the_tightest_group_above_us_counts(system):
    system.write(
        {
            "proc/self/cgroup": "0::/jobs/ours\n",
            "sys/fs/cgroup/jobs/cpu.max": "150000 100000\n",
            "sys/fs/cgroup/jobs/ours/cpu.max": "800000 100000\n",
            "sys/fs/cgroup/jobs/memory.max": f"{4 * GIB}\n",
            "sys/fs/cgroup/jobs/memory.current": f"{3 * GIB}\n",
            "sys/fs/cgroup/jobs/memory.stat": f"anon 1\ninactive_file {GIB}\n",
        }
    )
    assert sizing.usable_cpus(system.root) == 2
    assert sizing.free_memory(system.root) == 2 * GIB


def test_the_older_hierarchy_as_a_container_sees_it(system):
    system.write(
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "300000\n",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{GIB}\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{2 * GIB}\n",
        }
    )
    assert sizing.usable_cpus(system.root) == 3
    assert sizing.free_memory(system.root) == 0
