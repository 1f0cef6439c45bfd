"""The loader: a dataset, a sampler and a collate function, run here or in worker processes."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Any, Generic, TypeVar

from rushlight._core import Generator

from ._collate import default_collate, default_convert
from ._fetch import Fetcher
from ._pool import WorkerPool
from ._worker import get_worker_info
from .dataset import IterableDataset
from .sampler import BatchSampler, RandomSampler, SequentialSampler, draw_seed

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

T_co = TypeVar("T_co", covariant=True)

# The batch sampler is built from these, so a later change would be ignored.
_FIXED = frozenset({"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"})
# Of workers, and of batches that each holds ready. A mistaken number must not use up the machine's processes or files.
_MOST = 4096


class DataLoader(Generic[T_co]):
    """Iterates over `dataset` in batches, which `num_workers` processes prepare ahead of time if it is not 0."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        streaming, ordered = isinstance(dataset, IterableDataset), bool(shuffle) or sampler is not None
        for_workers = prefetch_factor is not None or persistent_workers or multiprocessing_context is not None
        for wrong, reason in (
            (not 0 <= num_workers <= _MOST, f"num_workers must be from 0 to {_MOST}, found {num_workers}"),
            (timeout < 0, f"timeout must be 0 (no limit) or more, found {timeout}"),
            (
                prefetch_factor is not None and not 1 <= prefetch_factor <= _MOST,
                f"prefetch_factor must be from 1 to {_MOST}, found {prefetch_factor}",
            ),
            (
                for_workers and not num_workers,
                "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0",
            ),
            (
                streaming and (ordered or batch_sampler is not None),
                "an IterableDataset sets its own order, so leave out shuffle, sampler and batch_sampler",
            ),
            (shuffle and sampler is not None, "the sampler sets the order, so leave out shuffle"),
            (
                batch_sampler is not None and (batch_size != 1 or ordered or drop_last),
                "batch_sampler makes the batches, so leave out batch_size, shuffle, sampler and drop_last",
            ),
            (batch_size is None and drop_last, "batch_size=None turns batching off, so leave out drop_last"),
        ):
            if wrong:
                raise ValueError(f"DataLoader: {reason}")
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        elif not isinstance(multiprocessing_context, BaseContext | None):
            raise TypeError(f"DataLoader: {multiprocessing_context!r} is not a start method or multiprocessing context")

        if streaming:
            sampler = _Endless()
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.collate_fn = sampler, batch_sampler, collate_fn
        self.generator, self.pin_memory, self.pin_memory_device = generator, pin_memory, pin_memory_device
        self.num_workers, self.worker_init_fn, self.timeout = num_workers, worker_init_fn, timeout
        self.multiprocessing_context, self.persistent_workers = multiprocessing_context, persistent_workers
        self.prefetch_factor, self.in_order = prefetch_factor or (2 if num_workers else None), in_order
        self._pool: WorkerPool | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "_pool" in vars(self):
            raise ValueError(f"DataLoader: {name} cannot change once the loader is built; make a new loader")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    @property
    def _keys(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._keys)
        stream: Any = self.dataset
        return len(stream if self.batch_size is None else BatchSampler(stream, self.batch_size, self.drop_last))

    def __iter__(self) -> Iterator[Any]:
        # Drawn with or without workers, so that their number has no effect on the shuffle.
        seed = draw_seed(self.generator)
        keys = itertools.repeat(None) if isinstance(self.dataset, IterableDataset) else iter(self._keys)
        if not self.num_workers:
            if self.timeout:
                raise AssertionError("DataLoader: timeout needs num_workers > 0")
            return _Pass(self, map(Fetcher(self), keys))
        pool = self._pool if self._pool is not None and self._pool.close.alive else WorkerPool(self, seed)
        if self.persistent_workers:
            self._pool = pool
        pool.begin(keys)
        return _Pass(self, pool)


class _Endless:
    """The keys of an IterableDataset, which carry nothing."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


class _Pass:
    """One pass over a loader. Unlike a generator, it has a length and carries on after a bad sample."""

    def __init__(self, loader: DataLoader[Any], batches: Any) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    next = __next__  # Older scripts call `iter(loader).next()`.

    def __len__(self) -> int:
        return len(self._loader)
