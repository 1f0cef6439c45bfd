"""Calls every public function with spoiled arguments: `python bad_arguments.py DEVICE ROUNDS [SEED]`.

Each call is a row of a table of operators with one or two arguments replaced or added. A public function that is in no
table gets a row made from its signature. A call is printed before it runs, so the last line names the one behind an
abort or a hang. Calls that end badly in other ways go to stderr.
"""

import contextlib
import functools
import importlib
import inspect
import math
import random
import signal
import sys
import warnings

import functional_rows
import operator_rows
import rushlight as rl
from operator_table import find, flatten, has_method, has_out, op, real
from support import threads

# The allocator reserves 1 GiB at the start. What is left is too little for 2**31 elements, and enough for the shader
# compiler of a software GPU, which aborts when it runs out.
MEMORY_CAP = 11 << 28
SECONDS_FOR_A_CALL = 60
ORDINARY = (RuntimeError, TypeError, ValueError, IndexError, OverflowError, MemoryError)
# Only operators check the type of every argument. Elsewhere Python's own complaints will do.
UNCHECKED = (AttributeError, AssertionError, KeyError, ZeroDivisionError, BufferError)

NAMESPACES = ["", "Tensor.", "linalg.", "special.", "random.", "testing.", "autograd.", "autograd.functional."]
PROTOCOLS = "__contains__ __dlpack__ __float__ __format__ __index__ __int__ __iter__ __len__ __repr__ __reversed__"
# They open files, which their own tests spoil, or change what the process imports.
NOT_CALLED = {"load", "save", "replace_torch"}

# As source, so that a failure prints a call that can be pasted. `t` makes a tensor of a shape and a dtype.
INTEGERS = ["0", "1", "-1", "2", "-3", "7", "65", "2**31", "2**32 + 1", "2**40", "2**62", "2**63 - 1", "-2**63"]
INTEGERS += ["2**64"]
FLOATS = ["0.0", "-1.5", "0.5", "1e300", "lib.nan", "lib.inf", "-lib.inf"]
SEQUENCES = ["()", "[]", "(0,)", "(0, 0)", "(1, -1)", "(-2, 3)", "(2, 0, 1)", "(1,) * 70", "(1.5,)", "[None]"]
SEQUENCES += ["(..., None, t((2,), 'int64', -1), slice(9, None, 2**62))", "(t((3,), 'bool'), True, [0])"]
SEQUENCES += ["[[1], []]", "loop", "range(2**40)"]
SEQUENCES += ["(2**40, 2**40)", "(0, 2**62)", "(2**63 - 1, 1)", "(-2**63, 2)", "[t((2,)), t((0, 2))]", "[t(()), 1]"]
OTHERS = ["None", "True", "'sum'", "''", "...", "{}", "object()", "1j", "slice(9, -9)", "lib.bool", "lib.float16"]
SHAPES = ["()", "(0,)", "(1,)", "(3,)", "(0, 4)", "(3, 0)", "(0, 0)", "(3, 4)", "(2, 0, 3)", "(2, 3, 3)", "(1,) * 64"]
SHAPES += ["(0, 2**40)", "(2**40, 0)"]
DTYPES = ["bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32"]
FILLS = ["-1", "0", "99", "2**62", "-2**63", "lib.nan", "lib.inf"]


def scope(lib, device):
    def t(shape, dtype="float32", fill=1):
        return lib.tensor(fill).to(getattr(lib, dtype)).to(device).expand(shape).contiguous()

    loop = []
    loop.append(loop)
    return {"lib": lib, "t": t, "loop": loop}


def public_callables():
    """The names under `rushlight` of its functions and classes, and of the methods of `Tensor`."""
    for prefix in NAMESPACES:
        home = rl.Tensor if prefix == "Tensor." else importlib.import_module(f"rushlight.{prefix}".rstrip("."))
        for name in getattr(home, "__all__", None) or dir(home):
            if not name.startswith("_") and name not in NOT_CALLED and callable(getattr(home, name)):
                yield prefix + name
    yield from (f"Tensor.{name}" for name in PROTOCOLS.split())


@functools.cache
def parameters_of(name):
    try:
        return list(inspect.signature(find(name)).parameters.values())
    except ValueError:  # some native classes have no signature
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def rows_outside(table):
    """For each public callable that `table` does not reach, a row with a tensor for each required argument."""
    reached = {name for row in table for name in forms_of(row)}
    for name in sorted(set(public_callables()) - reached):
        required = [
            each for each in parameters_of(name) if each.default is each.empty and each.kind != each.VAR_KEYWORD
        ]
        named = {each.name: real(3, 4) for each in required if each.kind == each.KEYWORD_ONLY}
        yield op(name, *[real(3, 4)] * (len(required) - len(named)), **named)


def forms_of(row):
    methods = [f"Tensor.{row.name}{suffix}" for suffix in ("", "_") if has_method(row, suffix)]
    as_method = row.name.replace("nn.functional.", "Tensor.")
    return [row.name, *methods, *[as_method] * (as_method != row.name and hasattr(rl.Tensor, as_method[7:]))]


def spoiled(rng, value):
    """Source for something to pass in the place of `value`: usually of its own type, which gets past more checks."""
    kinds = ["tensor", INTEGERS, FLOATS, SEQUENCES, OTHERS]
    own = {rl.Tensor: "tensor", int: INTEGERS, float: FLOATS, tuple: SEQUENCES, list: SEQUENCES}.get(type(value))
    kind = own if own and rng.random() < 0.7 else rng.choice(kinds)
    if kind != "tensor":
        return rng.choice(kind)
    shape, dtype = rng.choice(SHAPES), rng.choice(DTYPES)
    if isinstance(value, rl.Tensor):
        shape = rng.choice([shape, shape, tuple(value.shape)])
        dtype = rng.choice([dtype, str(value.dtype).removeprefix("torch.").replace("float64", "float32")])
    return f"t({shape}, {dtype!r}, {rng.choice([1, rng.choice(FILLS)])})"


def unused_keywords(row):
    """The parameters that the row leaves out, with their defaults."""
    parameters = parameters_of(row.name)[len(row.args) :]
    unused = {each.name: each.default for each in parameters if each.default is not each.empty}
    return unused | ({"out": rl.empty(0)} if has_out(row) else {})


def draw(rng, row):
    """The name of one form of the row's operator, and the source of the arguments to change, by place or keyword."""
    args, kwargs, _ = row.tensors()
    places = unused_keywords(row) | kwargs | dict(enumerate(args))
    places.pop("device", None)
    chosen = rng.sample(list(places), min(len(places), rng.choice([1, 1, 2])))
    name = row.name if "out" in chosen else rng.choice(forms_of(row))
    changes = {place: spoiled(rng, places[place]) for place in chosen}
    # Python itself refuses to call a method on anything but a tensor.
    while name.startswith("Tensor.") and not changes.get(0, "t(").startswith("t("):
        changes[0] = spoiled(rng, args[0])
    return name, changes


def run(row, name, changes, device, lib=rl):
    """Call it, differentiate it, and read the results, which is when the GPU reports its errors."""
    args, kwargs, leaves = row.tensors(device, track="out" not in changes, lib=lib)
    values = {place: eval(source, scope(lib, device)) for place, source in changes.items()}
    args = [values.pop(place, arg) for place, arg in enumerate(args)]
    if name.endswith("_") and args and isinstance(args[0], lib.Tensor):
        args[0] = args[0].clone()
    results = flatten(find(name, lib)(*args, **kwargs | values))
    tensors = [result for result in results if isinstance(result, lib.Tensor) and 0 < result.numel() < 10_000]
    if leaves and (sums := [tensor.sum() for tensor in tensors if tensor.requires_grad]):
        tensors += [grad for grad in lib.autograd.grad(sums, leaves, allow_unused=True) if grad is not None]
    for tensor in tensors:
        tensor.tolist()
    return results


def cap_memory(cap):
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


@contextlib.contextmanager
def settings_kept():
    """Undoes what a call that succeeded has done to the process."""
    printing = rl._tensor.printing.printoptions()
    with rl.enable_grad(), rl.autograd.set_detect_anomaly(False), printing, threads(rl.get_num_threads()):
        try:
            yield
        finally:
            rl.set_default_tensor_type(rl.FloatTensor)


def attempt(calls):
    """Makes each `(text, call, ordinary errors)`, and gives the exit status."""
    cap_memory(MEMORY_CAP)
    warnings.simplefilter("ignore")
    failures = 0
    for text, call, ordinary in calls:
        print(text, flush=True)
        if sys.platform != "win32":
            signal.alarm(SECONDS_FOR_A_CALL)  # ends the process even inside native code
        try:
            with settings_kept():
                call()
        except BaseException as error:
            # The bindings turn a panic into a RuntimeError with these words.
            if not isinstance(error, ordinary) or isinstance(error, RecursionError) or "internal error" in str(error):
                failures += 1
                print(text, repr(error), file=sys.stderr)
    return int(failures > 0)


def spoiled_calls(device, rounds, rng):
    operators, layers = ([row for row in table.ROWS if row.error is None] for table in (operator_rows, functional_rows))
    others = [*layers, *rows_outside(operators + layers)]
    calls = [(row, ORDINARY) for row in operators] + [(row, ORDINARY + UNCHECKED) for row in others]
    for row, ordinary in rng.sample(calls * math.ceil(rounds), int(len(calls) * rounds)):
        name, changes = draw(rng, row)
        yield f"{name} {changes}", functools.partial(run, row, name, changes, device), ordinary


def main(device, rounds, seed="0"):
    return attempt(spoiled_calls(device, float(rounds), random.Random(int(seed))))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
