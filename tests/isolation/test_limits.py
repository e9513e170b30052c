"""The cores and the memory are those of the process's cgroup, wherever in the tree the limit stands."""

import pytest

from loadaudit.auditor.system import cgroups, machine, mounts

MIB = 2**20
UNIFIED = "1 0 0:1 {root} {folder} rw - cgroup2 none rw\n"
BY_CONTROLLER = """\
1 0 0:1 / {folder}/cpu rw - cgroup none rw,cpu,cpuacct
2 0 0:2 / {folder}/mem rw - cgroup none rw,memory
"""


@pytest.fixture
def system(tmp_path, monkeypatch):
    def describe(table, memberships, files, root="/"):
        files = files | {"mountinfo": table.format(folder=tmp_path, root=root), "cgroup": memberships}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content))

    monkeypatch.setattr(mounts, "_TABLE", str(tmp_path / "mountinfo"))
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "core_count", lambda: 64)
    return describe


def test_a_schedulers_job_has_its_limits_above_the_task(system):
    job = {
        "job/cpu.max": "400000 100000",
        "job/memory.max": 100 * MIB,
        "job/memory.current": 90 * MIB,
        "job/memory.stat": f"anon 1\ninactive_file {30 * MIB}\n",
    }
    system(UNIFIED, "0::/job/task\n", job | {"job/task/cpu.max": "max 100000", "job/task/memory.max": "max"})
    assert (machine.usable_cores(), machine.available_memory()) == (4, 40 * MIB)


def test_a_container_that_knows_its_cgroup_by_the_hosts_path(system):
    files = {"cpu.max": "150000 100000", "memory.max": 10 * MIB, "memory.current": MIB}
    system(UNIFIED, "0::/pods/7\n", files, root="/pods/7")
    assert (machine.usable_cores(), machine.available_memory()) == (1.5, 9 * MIB)


def test_the_first_version_of_cgroups(system):
    files = {
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/job/cpu.cfs_quota_us": 200000,
        "cpu/job/cpu.cfs_period_us": 100000,
        "mem/job/memory.limit_in_bytes": 10 * MIB,
        "mem/job/memory.usage_in_bytes": 2 * MIB,
    }
    system(BY_CONTROLLER, "4:memory:/job\n3:cpu,cpuacct:/job\n", files)
    assert (machine.usable_cores(), machine.available_memory()) == (2, 8 * MIB)


def test_without_a_limit_it_is_the_machines(system):
    system(UNIFIED, "0::/\n", {})
    assert machine.usable_cores() == 64 and machine.available_memory() > 100 * MIB
