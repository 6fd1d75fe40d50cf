import sys
from types import SimpleNamespace

import psutil
import pytest

import sparseggm as sg
from sparseggm import memory

MB = 10**6

# A container of 1 GB that has read 800 MB of files. Its processes hold 150 MB, in part on tmpfs.
VERSION_1 = {
    "memory/job/memory.limit_in_bytes": 1000 * MB,
    "memory/job/memory.stat": f"rss 0\ntotal_cache {830 * MB}\ntotal_rss {120 * MB}\n"
    f"total_shmem {30 * MB}\ntotal_mapped_file {800 * MB}",
    "memory/job/step/memory.limit_in_bytes": 2**63 - 4096,
}
VERSION_2 = {
    "job/memory.max": 1000 * MB,
    "job/memory.stat": f"anon {120 * MB}\nfile {830 * MB}\nshmem {30 * MB}\nfile_mapped {800 * MB}",
    "job/step/memory.max": "max",
}


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    """A machine of 16 GB with 2 GB free, and a process of 100 MB that has mapped 800 MB more."""
    totals = SimpleNamespace(total=16_000 * MB, available=2000 * MB, wired=3000 * MB)
    used = SimpleNamespace(rss=900 * MB, shared=800 * MB, vms=0, data=0)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: totals)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: used)
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.delenv("SPARSEGGM_MEMORY_LIMIT", raising=False)


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
@pytest.mark.parametrize(
    ("membership", "files", "left"),
    [
        ("5:cpu,cpuacct:/\n4:memory:/job/step", VERSION_1, 850),
        ("0::/job/step", VERSION_2, 850),
        ("0::/", {"memory.max": 1000 * MB}, 900),
        ("0::/", {"memory.max": "max"}, 2000),
    ],
)
def test_a_cgroup_counts_every_process_but_no_cached_file(tmp_path, membership, files, left):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.available() == left * MB


def test_macos_can_compress_all_that_is_not_wired(monkeypatch):
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform="darwin"))
    assert memory.available() == 12_100 * MB


@pytest.mark.parametrize(
    ("setting", "limit"),
    [("64GB", 64_000 * MB), ("1.5 GiB", 3 * 2**29), ("4e8", 400 * MB), ("inf", sys.maxsize)],
)
def test_a_users_limit_replaces_the_systems(monkeypatch, setting, limit):
    monkeypatch.setenv("SPARSEGGM_MEMORY_LIMIT", setting)
    assert memory.available() == limit - 100 * MB


def test_a_refusal_names_the_override_and_a_bad_one_is_an_error(monkeypatch):
    model = sg.iid(1000)
    monkeypatch.setenv("SPARSEGGM_MEMORY_LIMIT", "110MB")
    with pytest.raises(MemoryError, match=r"10\.0 MB is available \(SPARSEGGM_MEMORY_LIMIT"):
        model.sample(10_000)
    monkeypatch.setenv("SPARSEGGM_MEMORY_LIMIT", "plenty")
    with pytest.raises(ValueError, match=r"SPARSEGGM_MEMORY_LIMIT must be a size.*'plenty'"):
        model.sample(10_000)
