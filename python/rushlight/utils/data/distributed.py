"""The sampler that gives each rank its own share of a dataset."""

from collections.abc import Iterator, Sized

import rushlight as rl

from .sampler import Sampler


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index of an order that all ranks share. Call `set_epoch` before each pass.

    Shares are made equal by repeating the first indices, or with `drop_last` by leaving out the last ones.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None or rank is None:
            group = rl.distributed
            if not group.is_initialized():
                raise ValueError("DistributedSampler: there is no process group, so pass num_replicas and rank")
            num_replicas = group.get_world_size() if num_replicas is None else num_replicas
            rank = group.get_rank() if rank is None else rank
        if not 0 <= rank < num_replicas:
            raise ValueError(f"DistributedSampler: rank must be from 0 to {num_replicas - 1}, found {rank}")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = len(dataset) // num_replicas if drop_last else -(-len(dataset) // num_replicas)
        self.total_size = self.num_samples * num_replicas

    def __iter__(self) -> Iterator[int]:
        size, generator = len(self.dataset), rl.Generator().manual_seed(self.seed + self.epoch)
        order = rl.randperm(size, generator=generator, device="cpu").tolist() if self.shuffle else range(size)
        return (order[place % size] for place in range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle for the next pass."""
        self.epoch = epoch
