"""Joining a job, and the groups of its ranks."""

from __future__ import annotations

import datetime
import os
import shlex
import sys
import urllib.parse
from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight import _job

from ._session import session
from ._work import Work

__all__ = [
    "Backend",
    "GroupMember",
    "ProcessGroup",
    "destroy_process_group",
    "get_backend",
    "get_default_backend_for_device",
    "get_global_rank",
    "get_group_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "new_group",
]

_DEFAULT_TIMEOUT = datetime.timedelta(minutes=30)


class Backend(str):
    """The names that `init_process_group` accepts. Each of them runs on MPI."""

    GLOO, MPI, NCCL = "gloo", "mpi", "nccl"


class ProcessGroup:
    """Ranks that communicate among themselves. `init_process_group` and `new_group` make them."""

    def __init__(
        self, communicator: Any, ranks: Sequence[int], key: tuple[int, ...], backend: str, timeout: datetime.timedelta
    ) -> None:
        # `key` names the group alike on all its ranks.
        self._communicator, self.ranks, self.key = communicator, list(ranks), key
        self.backend, self.timeout = backend, timeout
        self._rank = self.ranks.index(session().rank)
        self._subgroups: list[ProcessGroup] = []

    @property
    def communicator(self) -> Any:
        """The group as mpi4py knows it."""
        if self._communicator is None:
            raise ValueError("this process group has been destroyed")
        return self._communicator

    def rank(self) -> int:
        """This process's number in the group."""
        return self._rank

    def size(self) -> int:
        """The number of ranks in the group."""
        return len(self.ranks)

    def _subgroup(self, name: str, ranks: Sequence[int], backend: str, timeout: datetime.timedelta) -> Any:
        """A group of these ranks, or `NON_GROUP_MEMBER` outside it. Every rank of this group must call it."""
        # Nothing can interrupt a split, so first see that all have come.
        Work(name, self)._start(lambda ranks: [ranks.Ibarrier()], async_op=False)
        job = session()
        with job.lock:
            if job.rank not in ranks:
                self.communicator.Split(job.mpi.UNDEFINED)
                return GroupMember.NON_GROUP_MEMBER
            communicator = self.communicator.Split(0, ranks.index(job.rank))
        self._subgroups.append(ProcessGroup(communicator, ranks, (*self.key, job.started[self.key]), backend, timeout))
        return self._subgroups[-1]

    def _destroy(self) -> None:
        while self._subgroups:
            self._subgroups.pop()._destroy()
        with session().lock:
            if self._communicator is not None:
                self._communicator.Free()
            self._communicator = None


class GroupMember:
    """`WORLD` is the group of all ranks, once there is one. `new_group` gives outsiders `NON_GROUP_MEMBER`."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER = -100


group = GroupMember


def is_outsider(group: Any) -> bool:
    """Whether `group` is what `new_group` returned to a rank that it left out."""
    return isinstance(group, int) and group == GroupMember.NON_GROUP_MEMBER


def resolve(group: ProcessGroup | None) -> ProcessGroup:
    """`group`, or else the group of all ranks."""
    if GroupMember.WORLD is None:
        raise ValueError("Default process group has not been initialized: call init_process_group first")
    if not isinstance(group, ProcessGroup | None):
        raise ValueError(f"expected a process group that this rank belongs to, found {group!r}")
    return group or GroupMember.WORLD


def member(name: str, group: ProcessGroup, rank: int | None, group_rank: int | None) -> int:
    """The number in `group` of a rank that is given by its number either in the job or in the group."""
    if (rank is None) == (group_rank is None):
        raise ValueError(f"{name}: name the other rank once, by its number either in the job or in the group")
    if rank is not None:
        return get_group_rank(group, rank)
    return group.ranks.index(get_global_rank(group, group_rank))  # type: ignore[arg-type]


def root_of(name: str, group: ProcessGroup, rank: int | None, group_rank: int | None) -> int:
    """`member`, for the collectives whose root is the job's rank 0 unless another is named."""
    return member(name, group, 0 if rank is group_rank is None else rank, group_rank)


def _backend_name(backend: str) -> str:
    name = str(backend).lower()
    if any(part.rpartition(":")[2] not in (Backend.GLOO, Backend.MPI, Backend.NCCL) for part in name.split(",")):
        raise ValueError(f"unknown backend {backend!r}: use 'mpi', 'gloo' or 'nccl', which all run on MPI")
    return name


def _time_limit(timeout: datetime.timedelta | None) -> datetime.timedelta:
    if not isinstance(timeout, datetime.timedelta | None):
        raise TypeError(f"timeout must be a datetime.timedelta, found {timeout!r}")
    return timeout or _DEFAULT_TIMEOUT


def _command(size: object) -> str:
    """The command that starts this program on `size` ranks."""
    words = sys.orig_argv[1:]
    if "--multiprocessing-fork" in words:
        # A spawned process has a command line of its own, but its parent's `argv`.
        words = ["-m", "rushlight", *sys.argv]
    return f"mpiexec -n {size} {shlex.join(['python', *words])}"


def _check_request(init_method: str | None, world_size: int, rank: int) -> None:
    """Raise unless every size and rank that the script asks for is MPI's."""
    query = dict(urllib.parse.parse_qsl(urllib.parse.urlparse(init_method or "").query))

    def asked(name: str, argument: int) -> list[tuple[str, Any]]:
        sources = [(name, argument), (name, query.get(name)), (name.upper(), os.environ.get(name.upper()))]
        return [(source, value) for source, value in sources if value not in (None, "", -1)]

    sizes = asked("world_size", world_size)
    command = _command(sizes[0][1] if sizes else "N")
    if _job.is_child_of_rank():
        raise RuntimeError(
            "init_process_group: a rank started this process, but only mpiexec can start ranks: call the training "
            f"function directly, and run `{command}`"
        )
    job = session()
    for requests, actual in ((sizes, job.size), (asked("rank", rank), job.rank)):
        for source, value in requests:
            if int(value) != actual:
                raise RuntimeError(
                    f"init_process_group: {source}={value} was asked for, but MPI made this process rank {job.rank} "
                    f"of {job.size}. Start the job with `{command}`, using the "
                    "mpiexec of the MPI that mpi4py loads, in the place of torchrun or multiprocessing.spawn, and "
                    "read RANK and WORLD_SIZE from the environment"
                )


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: None = None,
    group_name: str = "",
    pg_options: None = None,
    device_id: Any = None,
) -> None:
    """Join the job that mpiexec started. A rank or size that is asked for, here or in the environment, must be MPI's.

    MPI brings the ranks together, so no address in `init_method` is contacted. `timeout` limits each later wait.
    """
    if is_initialized():
        raise ValueError("trying to initialize the default process group twice: call destroy_process_group first")
    if store is not None or pg_options is not None:
        raise NotImplementedError("init_process_group: MPI takes no store or pg_options: leave them out")
    backend, timeout = _backend_name(backend or Backend.MPI), _time_limit(timeout)
    if device_id is not None and rl.device(device_id).type != "cpu":
        rl.gpu.set_device(device_id)
    _check_request(init_method, world_size, rank)
    job = session()
    everyone = ProcessGroup(job.world, range(job.size), (), backend, timeout)
    GroupMember.WORLD = everyone._subgroup("init_process_group", everyone.ranks, backend, timeout)


def new_group(
    ranks: Sequence[int] | None = None, timeout: datetime.timedelta | None = None, backend: str | None = None
) -> Any:
    """A group of these ranks. Every rank of the job must call it, and those left out get `NON_GROUP_MEMBER`."""
    world = resolve(None)
    ranks = world.ranks if ranks is None else sorted(ranks)
    if len(set(ranks)) != len(ranks) or not set(ranks) <= set(world.ranks):
        raise ValueError(f"new_group: expected different ranks from 0 to {world.size() - 1}, found {ranks}")
    return world._subgroup("new_group", ranks, _backend_name(backend or world.backend), _time_limit(timeout))


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Give up `group`, or else every group. `init_process_group` may then be called again."""
    if not is_outsider(group):
        group = resolve(group)
        group._destroy()
        if group is GroupMember.WORLD:
            GroupMember.WORLD = None


def is_available() -> bool:
    """True. If MPI is missing, `init_process_group` says what to install."""
    return True


is_gloo_available = is_mpi_available = is_nccl_available = is_available


def is_initialized() -> bool:
    """Whether `init_process_group` is in effect."""
    return GroupMember.WORLD is not None


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's number in the group, or -1 outside it."""
    return -1 if is_outsider(group) else resolve(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of ranks in the group, or -1 outside it."""
    return -1 if is_outsider(group) else resolve(group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the group was asked for by."""
    return resolve(group).backend


def get_default_backend_for_device(device: Any) -> str:
    """The name that PyTorch would choose: "gloo" for the CPU and "nccl" for a GPU."""
    return Backend.NCCL if rl.device(device).type == "cuda" else Backend.GLOO


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """The numbers in the job of the group's ranks."""
    return list(resolve(group).ranks)


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    """The number in `group` of the job's rank `global_rank`."""
    if global_rank not in (ranks := resolve(group).ranks):
        raise ValueError(f"rank {global_rank!r} is not in the group, whose ranks are {ranks}")
    return ranks.index(global_rank)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    """The number in the job of the group's rank `group_rank`."""
    if group_rank not in range(len(ranks := resolve(group).ranks)):
        raise ValueError(f"a group of {len(ranks)} has no rank {group_rank!r}")
    return ranks[group_rank]
