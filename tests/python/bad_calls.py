"""Spoils the arguments of the subpackages' functions, classes and methods: `python bad_calls.py DEVICE ROUNDS [SEED]`.

It reports as bad_arguments.py does. The GPU's run takes the names that need one, and the CPU's takes the rest.
"""

import contextlib
import copy
import functools
import random
import re
import sys
import tempfile

from PIL import Image

import bad_arguments
import rushlight as rl
import usual_calls
from usual_calls import source_of, usual_values

ORDINARY = (*bad_arguments.ORDINARY, *bad_arguments.UNCHECKED, OSError, Image.DecompressionBombError)
# They would fetch a file, or open the GPU.
LEFT_ALONE = r"download|resnet18.(weights|pretrained)|^(?!gpu|accelerator).*\.device$"
# These get nothing huge. Repeats take as long as they ask for, so does Python's own search of a range, and dozens of
# workers are slow to start.
MODEST = ["0", "-1", "2", "0.5", "None", "'sum'", "lib.nan", "[None]", "t((3,))"]
LIMITED = dict.fromkeys(["n_power_iterations", "num_ops", "max_iter", "memo", "activities"], MODEST)
LIMITED["num_workers"] = [*MODEST, "2**40"]
NUMBER = re.compile(r"(?<![\w.])\d+(\.\d+)?(e-\d+)?\b")


def replaced(value, place, new):
    """A copy of nested containers with one item, at any depth, replaced. `...` removes it."""

    def places(container):
        keys = list(container) if isinstance(container, dict) else range(len(container))
        for key in keys:
            yield container, key
            if isinstance(container[key], dict | list):
                yield from places(container[key])

    def copied(item):
        if isinstance(item, dict):
            (item := copy.copy(item)).update({key: copied(each) for key, each in item.items()})
        return list(map(copied, item)) if isinstance(item, list) else item

    kind, value = type(value), copied(list(value) if isinstance(value, tuple) else value)
    if found := list(places(value)) if isinstance(value, dict | list) else []:
        container, key = found[place % len(found)]
        container[key] = new
        if new is ...:
            del container[key]
    return tuple(value) if kind is tuple else value


def scope(lib):
    return bad_arguments.scope(lib, "cpu") | usual_calls.scope(lib) | {"replaced": replaced}


def spoiled(rng, step, key, names):
    """Source for an argument: the usual one with a number or an item changed, or something else altogether."""
    like = step.parameters[key].default
    default = repr(like) if type(like) in (int, float, tuple) else ""
    usual = step.given.get(key) or rng.choice(usual_values(step.name).get(key, [default]))
    if key not in step.given and usual and rng.random() < 0.2:
        return usual
    numbers = list(NUMBER.finditer(usual))
    if numbers and rng.random() < 0.35:
        number = rng.choice(numbers)
        return usual[: number.start()] + rng.choice(["0", "1", "2", "3", "5", "-1", "0.25"]) + usual[number.end() :]
    if re.search(r"^[\[{]|^\(\d|(state_dict|parameters)\(", usual) and rng.random() < 0.7:
        item = bad_arguments.spoiled(rng, rng.choice([1, 0.5, rl.ones(4), rl.ones(4, 4), None]))
        return f"replaced({usual}, {rng.randrange(99)}, {rng.choice([item, item, item, '...'])})"
    with contextlib.suppress(Exception):  # some need the object, which does not exist yet
        like = eval(usual, dict(names))
    return bad_arguments.spoiled(rng, like)


def places_in(steps):
    return [
        (index, key)
        for index, step in enumerate(steps)
        for key, each in step.parameters.items()
        if each.kind != each.VAR_KEYWORD and not re.search(LEFT_ALONE, f"{step.name}.{key}")
    ]


def draw(rng, steps, names):
    """The source of the call with one or two arguments replaced or added."""
    steps, places = list(steps), places_in(steps)
    if "img" in steps[-1].given:  # each kind of image takes its own route
        steps[-1] = steps[-1].but({"img": rng.choice(usual_values(steps[-1].name)["img"])})
    for index, key in rng.sample(places, min(len(places), rng.choice([1, 1, 1, 2]))):
        source = rng.choice(LIMITED[key]) if key in LIMITED else spoiled(rng, steps[index], key, names)
        steps[index] = steps[index].but({key: source})
    return source_of(steps)


def sources(device, rounds, seed, names):
    """Each call is spoiled `rounds` times for each of its parameters."""
    rng = random.Random(seed)
    chosen = [name for name in usual_calls.public_names() if name.startswith(("gpu", "accel")) == (device == "gpu")]
    for steps in list(usual_calls.usual_calls(chosen, names)):
        for _ in range(int(len(places_in(steps)) * rounds + rng.random())):
            yield draw(rng, steps, names)


def run(source, names):
    try:
        usual_calls.run(source, names)
    except RecursionError:
        if "loop" not in source:  # Python's own limit will do to refuse a list that contains itself
            raise


def refuse_network(event, arguments):
    if event.startswith("socket.") and event != "socket.__new__":  # the pipes to workers are sockets
        sys.exit(f"a call tried {event}: add it to NOT_CALLED or LEFT_ALONE")


def main(device, rounds, seed="0"):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.addaudithook(refuse_network)
        usual_calls.write_files()
        names = scope(rl)
        calls = sources(device, float(rounds), int(seed), names)
        return bad_arguments.attempt((each, functools.partial(run, each, names), ORDINARY) for each in calls)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
