"""Memory and CPU limits of a batch job, from mocked cgroup files, and the BLAS thread limit."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from specfast._runtime import cgroups, memory
from specfast._runtime.threads import limit_blas_threads

MB = 10**6


@pytest.fixture
def job(tmp_path, monkeypatch):
    """The cgroup of a job whose process runs two levels below it, as under Slurm."""
    (tmp_path / "job/step/task").mkdir(parents=True)
    (tmp_path / "membership").write_text("0::/job/step/task\n")
    monkeypatch.setattr(cgroups, "_MEMBERSHIP_FILE", tmp_path / "membership")
    layouts = [layout._replace(root=str(tmp_path)) for layout in memory._CGROUPS]
    monkeypatch.setattr(memory, "_CGROUPS", layouts)
    cpu_layouts = [(str(tmp_path), names) for _, names in cgroups._CPU_CGROUPS]
    monkeypatch.setattr(cgroups, "_CPU_CGROUPS", cpu_layouts)
    return tmp_path / "job"


@pytest.mark.parametrize(
    ("limit_file", "usage_file", "prefix"),
    [
        ("memory.max", "memory.current", ""),
        ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    ],
)
def test_available_memory_counts_file_cache_as_free(job, limit_file, usage_file, prefix):
    (job / limit_file).write_text(f"{300 * MB}\n")
    (job / usage_file).write_text(f"{290 * MB}\n")
    (job / "memory.stat").write_text(
        f"{prefix}shmem {40 * MB}\n{prefix}active_file {80 * MB}\n{prefix}inactive_file {10 * MB}\n"
    )
    assert memory.get_available_memory() == 100 * MB
    assert memory.compute_memory_budget(1e10, None) == pytest.approx(70 * MB)
    with pytest.raises(MemoryError, match=r"0\.1 GB are free"):
        memory.require_memory(101 * MB, "a test")


def test_available_memory_ignores_unlimited_cgroup(job):
    (job / "memory.max").write_text("max\n")
    assert memory.compute_memory_budget(100 * MB, None) == 100 * MB


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"cpu.max": "250000 100000", "step/task/cpu.max": "max 100000"}, 3),
        ({"cpu.max": "800000 100000", "step/cpu.max": "100000 100000"}, 1),
        ({"cpu.cfs_quota_us": "400000", "cpu.cfs_period_us": "100000"}, 4),
        ({"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, float("inf")),
    ],
)
def test_cpu_quota_is_strictest_of_ancestors(job, contents, expected):
    for name, text in contents.items():
        (job / name).write_text(text + "\n")
    assert cgroups.read_cpu_quota() == expected


def test_blas_limit_applies_while_another_thread_controls_openblas():
    def get_thread_counts():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    def get_limited_thread_counts():
        with limit_blas_threads():
            return get_thread_counts()

    get_limited_thread_counts()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_limited_thread_counts).result() == {1}
        assert get_thread_counts() == {2}
