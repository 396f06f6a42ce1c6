import pytest

from helpful.errors import InputError
from helpful.runtime import memory

MEGABYTE = 1 << 20
UNLIMITED_V1 = 9223372036854771712


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Return a function that writes a mock cgroup file system."""
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path / "fs")

    def write_files(membership, files):
        (tmp_path / "cgroup").write_text(membership)
        for name, content in files.items():
            path = tmp_path / "fs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    return write_files


@pytest.mark.parametrize("limited_cgroup", ["slurm/job/step/", "slurm/job/", ""])
@pytest.mark.parametrize(
    ("membership", "mount", "limit_file", "counter", "unlimited"),
    [
        ("0::/slurm/job/step\n", "", "memory.max", "anon", "max"),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job/step\n0::/\n",
            "memory/",
            "memory.limit_in_bytes",
            "total_rss",
            UNLIMITED_V1,
        ),
    ],
)
def test_free_memory_follows_own_cgroup_and_ancestors(
    write_cgroups, limited_cgroup, membership, mount, limit_file, counter, unlimited
):
    files = {f"slurm/job/step/{limit_file}": unlimited, f"other/{limit_file}": 1}
    files[limited_cgroup + limit_file] = 50 * MEGABYTE
    files[limited_cgroup + "memory.stat"] = f"{counter} {20 * MEGABYTE}\nfile {25 * MEGABYTE}"
    write_cgroups(membership, {mount + name: content for name, content in files.items()})
    assert memory.get_free_memory() == 30 * MEGABYTE
    with pytest.raises(InputError, match="`scheduler`"):
        memory.check_memory(1_000_000, 10**9)


def test_system_without_cgroups_has_free_memory(write_cgroups):
    assert memory.get_free_memory() > 50 * MEGABYTE
