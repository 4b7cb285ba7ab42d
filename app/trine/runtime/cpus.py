"""How many CPUs this process may really use."""

import math
import os
from pathlib import Path


def usable_cpus(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """The affinity mask's size, cut to the tightest quota of this process's control groups."""
    allowed = os.process_cpu_count()
    quotas = [_quota(folder) for folder in _control_groups(cgroups, membership)]
    # Rounded down: a thread more than the quota pays for gets the whole group throttled.
    return max(1, math.floor(min([allowed or 1, *quotas])))


def _control_groups(root: Path, membership: Path) -> list[Path]:
    """This process's CPU groups and their ancestors, since any of them can set a quota."""
    folders: list[Path] = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(name.lstrip("/"))
            mount = root / "cpu" if controllers else root
            folders += [mount / part for part in (group, *group.parents)]
    return folders


def _quota(group: Path) -> float:
    version_2 = [group / "cpu.max"]
    version_1 = [group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"]
    match [
        word for file in version_2 + version_1 if file.exists() for word in file.read_text().split()
    ]:
        case [quota, period] if quota not in ("max", "-1"):
            return int(quota) / int(period)
    return math.inf
