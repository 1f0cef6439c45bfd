import argparse
import collections
import io
import itertools
import json
import os
import pickle
import pickletools
import random
import sys
import zipfile
from pathlib import Path

import pytest

import rushlight as rl
from rushlight._tensor.legacy import LEGACY_NAMES
from rushlight.serialization import CheckpointError, safe_globals, save_safetensors
from rushlight.testing import assert_close
from support import run_python

FIXTURES = Path(__file__).with_name("checkpoints")
WRITERS = {
    "zip": rl.save,
    "legacy": lambda obj, f: rl.save(obj, f, _use_new_zipfile_serialization=False),
    "safetensors": save_safetensors,
}
formats = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def weights():
    grid = rl.arange(6.0).view(2, 3)
    shapes = {"grid": grid, "column": grid[:, 1], "transposed": grid.t(), "scalar": grid[1, 2], "empty": rl.ones(0, 2)}
    return shapes | {str(dtype): rl.tensor([0, 1, 1]).to(dtype) for dtype in LEGACY_NAMES}


def saved(obj, write=rl.save):
    file = io.BytesIO()
    write(obj, file)
    return file.getvalue()


def loaded(data, **options):
    return rl.load(io.BytesIO(data), **options)


def repacked(data, change, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith("data.pkl") else old.read(name))
    return file.getvalue()


@formats
@pytest.mark.parametrize("mmap", [False, True])
def test_every_dtype_and_shape_comes_back(write, mmap, tmp_path):
    write(weights(), tmp_path / "file")
    first = rl.load(tmp_path / "file", mmap=mmap)
    assert_close(first, weights())
    first["grid"].zero_()
    assert_close(rl.load(str(tmp_path / "file")), weights())
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.parametrize("name", ["zip.pt", "legacy.pt", "weights.safetensors"])
def test_checkpoints_of_the_first_release_open(name):
    assert_close(rl.load(FIXTURES / name), weights())


@pytest.mark.parametrize("write", [WRITERS["zip"], WRITERS["legacy"]])
def test_sharing_classes_and_plain_values_come_back(device, write):
    base, parameter = rl.arange(4.0, device=device), rl.nn.Parameter(rl.ones(2, device=device))
    parameter.note = base.note = "kept"
    plain = [rl.Size([1]), rl.int8, rl.device("cuda:0"), rl.strided, {1}, b"", b"\xff", bytearray(b"a"), 1j, 2**70]
    plain += [collections.Counter(a=1), None, "é"]
    first, view, back, same, result, values = loaded(
        saved([base, base[2:], parameter, parameter, base.max(0), plain], write)
    )
    first.add_(1)
    assert (view.tolist(), view.device, first.note) == ([3, 4], base.device, "kept")
    assert (type(back), back.requires_grad, back.note, back is same) == (rl.nn.Parameter, True, "kept", True)
    assert (result.values.item(), result.indices.item(), values) == (3, 3, plain)


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (None, ["cpu", "cuda"]),
        ("cpu", ["cpu", "cpu"]),
        (rl.device("cuda"), ["cuda", "cuda"]),
        ({"cuda:0": "cpu", "cpu": "cuda"}, ["cuda", "cpu"]),
        (lambda storage, name: storage, ["cpu", "cpu"]),
        (lambda storage, name: storage.cuda(0) if name == "cpu" else None, ["cuda", "cuda"]),
    ],
)
def test_map_location(gpu, location, expected):
    tensors = loaded(saved([rl.ones(1), rl.ones(1, device=gpu)]), map_location=location)
    assert [(x.device.type, x.item()) for x in tensors] == [(kind, 1) for kind in expected]


def test_whole_modules_and_other_classes_need_consent():
    model = rl.nn.Sequential(rl.nn.Linear(2, 2))
    assert_close(loaded(saved(model), weights_only=False).state_dict(), model.state_dict())
    data = saved(argparse.Namespace(rate=0.1))
    with safe_globals([argparse.Namespace]):
        assert loaded(data).rate == 0.1
    with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace.*weights_only=False"):
        loaded(data)


def test_the_default_load_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for write in WRITERS["zip"], WRITERS["legacy"]:
        with pytest.raises(pickle.UnpicklingError, match="mkdir"):
            loaded(saved(MakesAFolder(), write))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "program",
    [
        b"ctorch\nTensor\n(I1000000000000\ntR.",
        b"ctorch\nTensor\n(I1000000000000\nt\x81.",
        b"(I1000000000000\nitorch\nTensor\n.",
        b"c__builtin__\nbytearray\n(I1000000000000\ntR.",
        b"ctorch\nTensor\n(N}Vsum\nNstb.",
        b"ctorch._utils\n_rebuild_tensor_v2\n}Vx\nNsb.",
        b"c_codecs\nencode\n(Va\nVrot13\ntR.",
        b"\x82\x01.",
        b"ccollections\nOrderedDict\n)R}V__setstate__\nctorch\nTensor\nsbI1000\nb.",
        b"ccollections\nOrderedDict\n)R}Vitems\nctorch\nTensor\nsb.",
        b"ccollections\nOrderedDict\n)R}Vappend\nctorch\nTensor\nsbI1000\na.",
    ],
)
def test_allowed_names_cannot_be_turned_to_other_uses(program):
    with pytest.raises(pickle.UnpicklingError):
        loaded(repacked(saved(None), lambda _: program))


@pytest.mark.parametrize(
    ("count", "offset", "size", "stride"),
    [(4, 1, 4, 1), (4, 0, 5, 1), (4, 0, 4, 2), (4, 3, 4, -1), (4, -1, 1, 1), (4, 0, 5, 2**62), (2**40, 0, 2**40, 1)],
)
def test_no_tensor_reaches_outside_its_storage(count, offset, size, stride):
    def checkpoint(*numbers):
        storage = "(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI%d\ntQ"
        text = f"ctorch._utils\n_rebuild_tensor_v2\n({storage}I%d\n(I%d\nt(I%d\nttR."
        return repacked(saved(rl.ones(4)), lambda _: (text % numbers).encode())

    assert loaded(checkpoint(4, 1, 2, 2)).tolist() == [1, 1]
    with pytest.raises(CheckpointError, match="damaged"):
        loaded(checkpoint(count, offset, size, stride))


@pytest.mark.parametrize(("shape", "span"), [([2], [0, 8]), ([2], [0, 4]), ([1], [-4, 0]), ([2**40], [0, 2**42])])
def test_no_safetensor_reaches_outside_its_file(shape, span):
    header = json.dumps({"x": {"dtype": "F32", "shape": shape, "data_offsets": span}}).encode()
    with pytest.raises(CheckpointError, match="damaged"):
        loaded(len(header).to_bytes(8, "little") + header + bytes(4))


@formats
def test_a_truncated_file_says_so(write):
    data = saved({"x": rl.ones(5)}, write)
    for size in range(32, len(data), 7):
        with pytest.raises(pickle.UnpicklingError, match="truncated"):
            loaded(data[:size])


# A tuple that holds the one below it twice, 80 times over, and a tensor that shows one element 2**40 times.
DOUBLING = b"N" + b"2\x86" * 80
EXPANDED = (
    b"ctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI1\ntQI0\n(I%d\nt(I0\nttR" % 2**40
)
COSTLY = {
    "deep key": b"}N" + b"\x85" * 1000 + b"Ns.",
    "doubling key": b"(" + DOUBLING + b"Nd.",
    "doubling member": b"\x8f(" + DOUBLING + b"\x90.",
    "doubling frozen member": b"(" + DOUBLING + b"\x91.",
    "doubling argument": b"c__builtin__\nset\n" + DOUBLING + b"\x85R.",
    "circular argument": b"ctorch\nSize\n]2a\x85R.",
    "tensor as a pair": b"ccollections\nOrderedDict\n]" + EXPANDED + b"a\x85R.",
    "tensor as a result": b"ctorch.return_types\nmax\n" + EXPANDED + b"\x85R.",
    "many copies": b"c__builtin__\nbytearray\nq\0B\0\0\1\0" + bytes(2**16) + b"\x85q\1" + b"h\0h\1R" * 2000 + b".",
}


@pytest.mark.parametrize("program", COSTLY.values(), ids=COSTLY)
def test_a_small_file_cannot_ask_for_endless_work(program):
    with pytest.raises(CheckpointError, match="too deeply, or far larger"):
        loaded(repacked(saved(rl.ones(1)), lambda _: program))


def colliding(form):
    return b"".join(form % (n * sys.hash_info.modulus) for n in range(4000))


COLLIDING = {
    "dict": b"(" + colliding(b"I%d\nN") + b"d.",
    "batch of items": b"}(" + colliding(b"I%d\nN") + b"u.",
    "single items": b"}" + colliding(b"I%d\nNs") + b".",
    "inside tuples": b"}" + colliding(b"I%d\n\x85Ns") + b".",
    "set": b"\x8f(" + colliding(b"I%d\n") + b"\x90.",
    "frozen set": b"(" + colliding(b"I%d\n") + b"\x91.",
    "set of a list": b"c__builtin__\nset\n(" + colliding(b"I%d\n") + b"l\x85R.",
    "counter": b"ccollections\nCounter\n(" + colliding(b"I%d\n") + b"l\x85R.",
    "pairs": b"ccollections\nOrderedDict\n(" + colliding(b"(I%d\nNl") + b"l\x85R.",
    "memo": b"N" + colliding(b"p%d\n") + b".",
}


@pytest.mark.parametrize("program", COLLIDING.values(), ids=COLLIDING)
def test_keys_that_share_a_hash_are_refused(program):
    with pytest.raises(CheckpointError, match=r"same hash|numbers its values"):
        loaded(repacked(saved(None), lambda _: program))


def test_honest_keys_may_repeat_and_collide():
    grid = dict.fromkeys(itertools.product(range(-2, 2), repeat=6))  # -1 and -2 have one hash
    value = [grid, [{0: n, 1.5: n} for n in range(5000)], {rl.float32: 1}, collections.Counter([2**70, 3, 3])]
    for protocol in 1, 2, 4:
        assert (
            loaded(saved(value, lambda obj, f, protocol=protocol: rl.save(obj, f, pickle_protocol=protocol))) == value
        )


def test_honest_files_stay_within_the_limits():
    expanded, circular = rl.ones(1).expand(2**40), []
    circular.append(circular)
    table = {(n, str(n)): n for n in range(20_000)}
    back = loaded(saved([expanded, rl.nn.Parameter(expanded), circular, table, set(table)]))
    assert (back[0].shape, back[1].stride(), back[2][0] is back[2]) == ((2**40,), (0,), True)
    assert back[3:] == [table, set(table)]


def test_claims_of_terabytes_are_refused():
    legacy, terabytes = saved(rl.ones(77), WRITERS["legacy"]), 2**42
    header = legacy[: legacy.index(b"\x80\x02ctorch")]
    claims = [
        legacy.replace(b"KM", b"I%d\n" % terabytes),
        *(
            header + code + terabytes.to_bytes(8, "little")
            for code in (pickle.BINBYTES8, pickle.BYTEARRAY8, pickle.FRAME)
        ),
        terabytes.to_bytes(8, "little") + b"{}",
        repacked(saved(rl.zeros(2**20)), bytes, zipfile.ZIP_DEFLATED),
    ]
    for data in claims:
        with pytest.raises(CheckpointError):
            loaded(data)


def damaged_bytes(data, rng):
    place, width = rng.randrange(len(data)), rng.choice([1, 1, 2, 4, 8])
    return data[:place] + rng.choice([rng.randbytes(width), b"\xff" * width, bytes(width), b""]) + data[place + width :]


def damaged_pickle(data, rng):
    """Swaps whole instructions and mends the checksum, which gets further than damage to bytes does."""

    def change(program):
        starts = [start for _, _, start in pickletools.genops(program)]
        steps = [program[a:b] for a, b in itertools.pairwise([*starts, len(program)])]
        steps[rng.randrange(len(steps))] = rng.choice([rng.choice(steps), b"I%d\n" % rng.choice([-1, 3, 2**40, 2**64])])
        return b"".join(steps)

    return repacked(data, change)


@pytest.mark.parametrize(("name", "damage"), [*((name, damaged_bytes) for name in WRITERS), ("zip", damaged_pickle)])
def test_random_damage_gives_a_result_or_a_clear_error(name, damage, tmp_path):
    data, rng, refused = saved(dict(list(weights().items())[:6]), WRITERS[name]), random.Random(0), 0
    for turn in range(500):
        (path := tmp_path / str(turn)).write_bytes(damage(data, rng))
        try:
            rl.load(path, map_location="cpu", mmap=turn % 4 == 0)
        except pickle.UnpicklingError:
            refused += 1
    assert refused > 200


def test_checksums_foreign_files_and_recompressed_archives():
    data = saved(rl.full((4,), 65, dtype=rl.uint8))
    assert loaded(repacked(data, bytes, zipfile.ZIP_DEFLATED)).tolist() == [65] * 4
    with pytest.raises(CheckpointError, match="checksum"):
        loaded(data.replace(b"AAAA", b"AAAB"))
    with pytest.raises(CheckpointError, match=r"not a PyTorch or safetensors checkpoint.*<html>"):
        loaded(b"<html>Not found</html>")
    with pytest.raises(EOFError):
        loaded(b"")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("no space left")

    path = tmp_path / "model.pt"
    rl.save(1, path)
    with pytest.raises(pickle.PicklingError):
        rl.save([rl.ones(2), lambda: None], path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        rl.save(2, path)
    assert (rl.load(path), os.listdir(tmp_path)) == (1, ["model.pt"])
    with pytest.raises(RuntimeError, match="create the folder"):
        rl.save(1, tmp_path / "missing" / "model.pt")


KILLS = """
import glob, os, random, signal, time
import rushlight as rl

def save(number):
    rl.save({str(part): rl.full((20_000,), number) for part in range(4)}, "model.pt")

rng, start = random.Random(0), time.monotonic()
save(0)
span = min(time.monotonic() - start, 0.01)
for _ in range(100):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        save(1)
        os.write(writer, b"!")
        for number in range(2, 10_000):
            save(number)
        os._exit(0)
    os.close(writer)
    os.read(reader, 1)
    os.close(reader)
    time.sleep(rng.uniform(0, 2 * span))
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    values = rl.stack(list(rl.load("model.pt").values()))
    assert values.shape == (4, 20_000) and values.min() == values.max()
assert glob.glob(".model.pt.*.tmp"), "no kill came in the middle of a save"
"""

FULL_DISK = """
import errno, os, resource
import rushlight as rl

for path, zipped in ("zip.pt", True), ("legacy.pt", False), ("a.safetensors", True):
    rl.save({"x": rl.ones(3000)}, path, _use_new_zipfile_serialization=zipped)
    size, limits = os.path.getsize(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in *range(0, size, 500), size - 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            rl.save({"x": rl.zeros(3000)}, path, _use_new_zipfile_serialization=zipped)
        except OSError as error:
            assert error.errno == errno.EFBIG
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert rl.load(path)["x"].sum() == 3000 and os.listdir() == [path]
    os.remove(path)
"""


@pytest.mark.skipif(os.name != "posix", reason="uses fork and resource limits")
@pytest.mark.parametrize("program", [KILLS, FULL_DISK], ids=["kills", "full disk"])
def test_an_interrupted_save_leaves_a_whole_file(program, tmp_path):
    run_python("-c", program, cwd=tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX links and modes")
def test_saving_keeps_a_link_and_the_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    rl.save(3, link)
    assert (link.is_symlink(), rl.load(target), target.stat().st_mode & 0o777) == (True, 3, 0o600)


def test_the_suffix_chooses_safetensors(tmp_path):
    rl.save({"x": rl.ones(1)}, tmp_path / "a.safetensors")
    assert (tmp_path / "a.safetensors").read_bytes()[8:9] == b"{"
    with pytest.raises(ValueError, match="flat dict"):
        rl.save({"step": 1}, tmp_path / "a.safetensors")
