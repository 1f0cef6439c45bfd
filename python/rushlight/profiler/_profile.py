"""Starting and stopping the recording."""

import enum
import os
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import ContextDecorator
from pathlib import Path
from typing import Self

from rushlight._core import runtime
from rushlight.profiler._details import Describer
from rushlight.profiler._events import EventList, FunctionEvent


class ProfilerActivity(enum.Enum):
    """What to time. The host always is. With `CUDA`, each operation waits for the GPU, and that wait is its time."""

    CPU = 0
    CUDA = GPU = 2


class ProfilerAction(enum.Enum):
    """What a schedule asks of one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def supported_activities() -> set[ProfilerActivity]:
    """Those that can be timed on this machine."""
    return set(ProfilerActivity) if runtime.gpu_adapters() else {ProfilerActivity.CPU}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles that skip `wait + warmup` steps and record `active`: `repeat`, or for ever."""
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise AssertionError("a schedule needs at least one active step, and no negative count")
    cycle = [ProfilerAction.NONE] * wait + [ProfilerAction.WARMUP] * warmup

    def action(step: int) -> ProfilerAction:
        cycles, place = divmod(step - skip_first + (wait if skip_first_wait else 0), len(cycle) + active)
        if step < skip_first or 0 < repeat <= cycles:
            return ProfilerAction.NONE
        if place < len(cycle):
            return cycle[place]
        return ProfilerAction.RECORD if place < len(cycle) + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False
) -> "Callable[[profile], None]":
    """An `on_trace_ready` that writes each cycle's Chrome trace into a folder."""

    def write(profiler: profile) -> None:
        name = f"{worker_name or f'{socket.gethostname()}_{os.getpid()}'}.{time.time_ns()}.pt.trace.json"
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        profiler.export_chrome_trace(Path(dir_name, name + (".gz" if use_gzip else "")))

    return write


class record_function(ContextDecorator):
    """Give a stretch of code a row of its own, as a `with` block or as a decorator."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> Self:
        runtime.profiler_push()
        return self

    def __exit__(self, *error: object) -> None:
        runtime.profiler_pop(self.name)


class profile:
    """Record the operations of a `with` block, on all threads.

    With a `schedule`, call `step()` after each step: only some are recorded, and `on_trace_ready` gets the profiler at
    the end of each cycle. `acc_events` keeps the events of earlier cycles.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: "Callable[[profile], object] | None" = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        self.activities = set(ProfilerActivity) if activities is None else set(activities)
        self.schedule, self.on_trace_ready = schedule, on_trace_ready
        self.profile_memory, self.acc_events = profile_memory, acc_events
        wanted = record_shapes or with_flops, with_stack, with_modules, with_flops
        self._describer = Describer(*map(bool, wanted)) if any(wanted) else None
        self.step_num = 0
        self.current_action = ProfilerAction.NONE
        self._is_recording = False
        self._events = EventList()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begin, as entering the block does."""
        self.current_action = self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD
        if self.current_action not in (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE):
            return self._finish_cycle()
        if not self._is_recording:
            runtime.profiler_start(ProfilerActivity.CUDA in self.activities, self._describer)
            self._is_recording = True
        if self.schedule:
            runtime.profiler_push()

    def stop(self) -> None:
        """End, as leaving the block does."""
        self._finish_step()
        self._finish_cycle()

    def step(self) -> None:
        """Mark the end of a step."""
        self._finish_step()
        if self.current_action == ProfilerAction.RECORD_AND_SAVE:
            self._finish_cycle()
        self.step_num += 1
        self.start()

    def _finish_step(self) -> None:
        if self._is_recording and self.schedule:
            runtime.profiler_pop("ProfilerStep*")

    def _finish_cycle(self) -> None:
        if self._is_recording:
            self._is_recording = False
            events = EventList.from_rows(runtime.profiler_stop(), self.profile_memory)
            self._events = EventList(self._events + events) if self.acc_events else events
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def events(self) -> EventList:
        """The events of the last cycle that has finished."""
        return self._events

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        """See `EventList.key_averages`."""
        return self._events.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEvent:
        """The sum of all the events."""
        return self._events.total_average()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """See `EventList.export_chrome_trace`."""
        self._events.export_chrome_trace(path)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """See `EventList.export_stacks`. It needs `with_stack`."""
        self._events.export_stacks(path, metric)
