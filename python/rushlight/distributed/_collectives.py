"""Collectives that move tensors as they are."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import Tensor
from rushlight.storage import bytes_of

from ._groups import ProcessGroup, is_outsider, member, resolve, root_of
from ._messages import COLLECTIVE_TAG
from ._work import Work, apart

__all__ = [
    "all_gather",
    "all_gather_into_tensor",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "scatter",
]


def one_for_each_rank(name: str, tensors: Sequence[Tensor] | None, group: ProcessGroup) -> dict[int, Tensor]:
    """The tensors by rank, if there is the right number of them."""
    if not isinstance(tensors, list | tuple) or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TypeError(f"{name}: expected a list of tensors, one for each rank")
    if len(tensors) != group.size():
        raise RuntimeError(f"{name}: expected a tensor for each of {group.size()} ranks, found {len(tensors)}")
    return dict(enumerate(tensors))


def require_alike(name: str, source: Tensor, target: Tensor, times: tuple[int, int] = (1, 1)) -> None:
    """Raise unless the dtypes agree, and so do the numbers of elements once each is multiplied by its `times`."""
    if not (isinstance(source, Tensor) and isinstance(target, Tensor)):
        raise TypeError(f"{name}: expected tensors, found {type(source).__name__} and {type(target).__name__}")
    if source.dtype != target.dtype:
        raise ValueError(f"{name}: the input is {source.dtype} and the output {target.dtype}: they must agree")
    if source.numel() * times[0] != target.numel() * times[1]:
        shapes = f"an input of shape {tuple(source.shape)} does not fit an output of shape {tuple(target.shape)}"
        raise RuntimeError(f"{name}: {shapes}")


def _exchange(
    name: str, group: ProcessGroup, sends: dict[int, Tensor], receives: dict[int, Tensor], async_op: bool
) -> Work | None:
    """Messages straight between the tensors, so that those of a list need not lie side by side."""
    work = Work(name, group)
    if group.rank() in sends:
        require_alike(name, sends[group.rank()], receives[group.rank()])
    incoming = {rank: bytes_of(work._output(tensor)) for rank, tensor in receives.items()}
    distinct = {id(tensor): tensor for tensor in sends.values()}
    staged = {key: apart(bytes_of(work._input(tensor)), *incoming.values()) for key, tensor in distinct.items()}
    outgoing = {rank: staged[id(tensor)] for rank, tensor in sends.items()}
    if group.rank() in sends:
        incoming.pop(group.rank())[:] = outgoing.pop(group.rank())
    for request, memory in enumerate(incoming.values()):
        work._expect(request, memory.size)
    return work._start(
        lambda ranks: [
            *(ranks.Irecv(memory, rank, COLLECTIVE_TAG) for rank, memory in incoming.items()),
            *(ranks.Isend(memory, rank, COLLECTIVE_TAG) for rank, memory in outgoing.items()),
        ],
        async_op,
    )


def barrier(
    group: ProcessGroup | None = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> Work | None:
    """Wait until every rank has come here. `device_ids` only tunes NCCL."""
    if is_outsider(group):
        return None
    return Work("barrier", resolve(group))._start(lambda ranks: [ranks.Ibarrier()], async_op)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Give every rank's `tensor` the values that it has on rank `src`."""
    if is_outsider(group):
        return None
    work = Work("broadcast", group := resolve(group))
    root = member("broadcast", group, src, group_src)
    memory = bytes_of(work._input(tensor) if root == group.rank() else work._output(tensor))
    return work._start(lambda ranks: [ranks.Ibcast(memory, root)], async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Fill `tensor_list` with the `tensor` of each rank. Their sizes may differ."""
    if is_outsider(group):
        return None
    receives = one_for_each_rank("all_gather", tensor_list, group := resolve(group))
    return _exchange("all_gather", group, dict.fromkeys(receives, tensor), receives, async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Fill `output_tensor` with the ranks' inputs, joined or stacked along the first dimension."""
    if is_outsider(group):
        return None
    work = Work("all_gather_into_tensor", group := resolve(group))
    require_alike(work._name, input_tensor, output_tensor, (group.size(), 1))
    own, whole = bytes_of(work._input(input_tensor)), bytes_of(work._output(output_tensor))
    # The input may be a part of the output, which MPI allows only in this form.
    whole[group.rank() * own.size :][: own.size] = own
    return work._start(lambda ranks: [ranks.Iallgather(work._session.mpi.IN_PLACE, whole)], async_op)


def _at_root(name: str, tensors: Sequence[Tensor] | None, group: ProcessGroup, root: int) -> dict[int, Tensor]:
    if bool(tensors) != (root == group.rank()):
        raise ValueError(f"{name}: rank {group.ranks[root]} must pass the list of tensors, and no other rank may")
    return one_for_each_rank(name, tensors, group) if tensors else {}


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fill `gather_list` on rank `dst`, 0 by default, with the `tensor` of each rank."""
    if is_outsider(group):
        return None
    root = root_of("gather", group := resolve(group), dst, group_dst)
    return _exchange("gather", group, {root: tensor}, _at_root("gather", gather_list, group, root), async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Fill each rank's `tensor` from its place in the `scatter_list` of rank `src`, 0 by default."""
    if is_outsider(group):
        return None
    root = root_of("scatter", group := resolve(group), src, group_src)
    return _exchange("scatter", group, _at_root("scatter", scatter_list, group, root), {root: tensor}, async_op)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Send input `i` to rank `i`, and fill output `i` from rank `i`."""
    if is_outsider(group):
        return None
    sends = one_for_each_rank("all_to_all", input_tensor_list, group := resolve(group))
    return _exchange("all_to_all", group, sends, one_for_each_rank("all_to_all", output_tensor_list, group), async_op)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """`all_to_all` on parts of the first dimension, which are equal unless their sizes are given."""
    if is_outsider(group):
        return None
    count = resolve(group).size()

    def parts(tensor: Tensor, sizes: Sequence[int] | None) -> Sequence[Tensor]:
        return tensor.split(list(sizes or [len(tensor) // count] * count))

    return all_to_all(parts(output, output_split_sizes), parts(input, input_split_sizes), group, async_op)
