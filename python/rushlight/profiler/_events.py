"""Recorded events, their sums and their Chrome trace. Times are in microseconds, and memory in bytes."""

import gzip
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rushlight.profiler._table import format_table

_SUMMED = (
    "count",
    "flops",
    "cpu_time_total",
    "self_cpu_time_total",
    "device_time_total",
    "self_device_time_total",
    "cpu_memory_usage",
    "self_cpu_memory_usage",
    "device_memory_usage",
    "self_device_memory_usage",
)


class Interval(NamedTuple):
    """When an event ran, counted from the start of the recording."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        """The length."""
        return self.end - self.start


@dataclass(eq=False)
class FunctionEvent:
    """One call, or `count` calls summed. A figure that starts with `self_` leaves out the calls nested in it."""

    name: str
    thread: int = 0
    time_range: Interval = field(default=Interval(0, 0))
    count: int = 1
    cpu_time_total: float = 0
    self_cpu_time_total: float = 0
    device_time_total: float = 0
    self_device_time_total: float = 0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    device_memory_usage: int = 0
    self_device_memory_usage: int = 0
    input_shapes: list[Any] = field(default_factory=list)
    stack: list[str] = field(default_factory=list)
    module_hierarchy: str = ""
    flops: int = 0
    cpu_parent: "FunctionEvent | None" = field(default=None, repr=False)
    cpu_children: "list[FunctionEvent]" = field(default_factory=list, repr=False)

    @property
    def key(self) -> str:
        """The name."""
        return self.name

    @property
    def cpu_time(self) -> float:
        """The host's time for one call."""
        return self.cpu_time_total / max(self.count, 1)

    @property
    def device_time(self) -> float:
        """The GPU's time for one call."""
        return self.device_time_total / max(self.count, 1)

    def _adopt(self, child: "FunctionEvent") -> None:
        child.cpu_parent = self
        self.cpu_children.append(child)
        self.cpu_time_total -= child.device_time_total
        self.device_time_total += child.device_time_total
        self.self_cpu_time_total -= child.time_range.elapsed_us()
        self.self_cpu_memory_usage -= child.cpu_memory_usage
        self.self_device_memory_usage -= child.device_memory_usage


def _total(model: FunctionEvent, events: list[FunctionEvent]) -> FunctionEvent:
    sums: dict[str, Any] = {name: sum(getattr(event, name) for event in events) for name in _SUMMED}
    return replace(model, **sums)


class EventList(list[FunctionEvent]):
    """Events in the order in which they began."""

    @classmethod
    def from_rows(cls, rows: Iterable[Any], with_memory: bool) -> "EventList":
        """Nest what the core has recorded. Its rows come in the order of their ends, so children come first."""
        events, orphans = cls(), dict[int, list[FunctionEvent]]()
        for name, thread, (start, end, gpu_time), memory, details in rows:
            event = FunctionEvent(name, thread, Interval(start, end), **details._asdict() if details else {})
            event.cpu_time_total = event.self_cpu_time_total = end - start - gpu_time
            event.device_time_total = event.self_device_time_total = gpu_time
            if with_memory:
                event.cpu_memory_usage, event.device_memory_usage = memory
                event.self_cpu_memory_usage, event.self_device_memory_usage = memory
            earlier = orphans.setdefault(thread, [])
            while earlier and earlier[-1].time_range.start >= start:
                event._adopt(earlier.pop())
            event.cpu_children.reverse()
            earlier.append(event)
            events.append(event)
        events.sort(key=lambda event: event.time_range.start)
        return events

    @property
    def self_cpu_time_total(self) -> float:
        """The host's time in all the events."""
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> "EventList":
        """One sum for each name, and perhaps for each set of shapes and each innermost frames of the stack."""
        groups: dict[str, tuple[FunctionEvent, list[FunctionEvent]]] = {}
        for event in self:
            shapes, stack = event.input_shapes if group_by_input_shape else [], event.stack[:group_by_stack_n]
            model = FunctionEvent(event.name, input_shapes=shapes, stack=stack)
            groups.setdefault(repr((event.name, shapes, stack)), (model, []))[1].append(event)
        return EventList(_total(*group) for group in groups.values())

    def total_average(self) -> FunctionEvent:
        """The sum of all the events."""
        return _total(FunctionEvent("Total"), self)

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
    ) -> str:
        """The events as text, with the greatest `sort_by` first. A `row_limit` of -1 shows them all."""
        shown = [event for event in self if not (top_level_events_only and event.cpu_parent)]
        if sort_by is not None:
            shown.sort(key=lambda event: getattr(event, sort_by.replace("cuda", "device")), reverse=True)
        widths = max_name_column_width, max_shapes_column_width, max_src_column_width
        text = format_table(shown if row_limit < 0 else shown[:row_limit], self.total_average(), *widths)
        return text if header is None else f"{header}\n{text}"

    def __str__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file for Perfetto or chrome://tracing, compressed if its name ends in .gz."""
        slices, process = [], os.getpid()
        for event in self:
            (start, end), on_gpu = event.time_range, event.self_device_time_total
            facts = {
                "Input Dims": event.input_shapes,
                "Call stack": event.stack,
                "Module Hierarchy": event.module_hierarchy,
                "Host bytes": event.cpu_memory_usage,
                "Device bytes": event.device_memory_usage,
            }
            common = {"name": event.name, "ph": "X", "pid": process, "args": {k: v for k, v in facts.items() if v}}
            slices.append(common | {"cat": "cpu_op", "tid": event.thread, "ts": start, "dur": end - start})
            if on_gpu:
                slices.append(common | {"cat": "kernel", "tid": 0, "ts": end - on_gpu, "dur": on_gpu})
        slices.append({"name": "thread_name", "ph": "M", "pid": process, "tid": 0, "args": {"name": "GPU"}})
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wt") as file:
            json.dump({"traceEvents": slices}, file)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Write each recorded stack with its `metric`, in the folded form that flame graphs read."""
        with open(os.fspath(path), "w", encoding="utf-8") as file:
            for event in self:
                if event.stack and (amount := round(getattr(event, metric.replace("cuda", "device")))):
                    print(
                        ";".join("_".join(frame.replace(";", " ").split()) for frame in event.stack[::-1]),
                        amount,
                        file=file,
                    )
