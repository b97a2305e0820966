"""Random problems, valid and not, for every class. ACL_PY_EXAMPLES sets the number for each class
and test.
"""

import contextlib
import dataclasses
import enum
import os
import random

import numpy as np
import pytest
from helpers import skip_unless_possible

import acl_py as acl
from acl_py._faults.problem import Problem, Unsupported
from acl_py._values.data_types import QUANTIZED, STORAGE
from acl_py._values.option import Option, arguments_of, map_arguments
from acl_py.testing._cases import cases_for
from acl_py.testing._trial import Trial
from tools.testing.unsupported import CPU_LAYERS, listed

pytestmark = pytest.mark.slow
EXAMPLES = int(os.environ.get("ACL_PY_EXAMPLES", "8"))


def draws(name, purpose):
    """Cases with a source of choices for each, with many to spare for the problems that are refused."""
    skip_unless_possible(name)
    unsupported = listed(name)
    cases = [case for case in cases_for(name) if case.name not in unsupported]
    for seed in range(20 * EXAMPLES):
        source = random.Random(f"{name}/{purpose}/{seed}")
        case = source.choice(cases)
        print(f"{case.name}, seed {seed}")
        yield case, source


@pytest.mark.parametrize("name", CPU_LAYERS)
def test_any_options_give_the_reference_or_a_refusal(name):
    """A refusal does not count towards the examples."""
    passed, refusals = 0, []
    for case, source in draws(name, "wild"):
        try:
            case.run(source, wild=True)
            passed += 1
        except Unsupported as reason:
            refusals.append(str(reason))
        if passed == EXAMPLES:
            return
    pytest.fail(f"only {passed} of {passed + len(refusals)} problems were accepted: {refusals[:3]}")


def spoil_tensor(data, source):
    """The same argument with another shape, type or layout."""
    stored, changes = data.stored, {}
    how = source.choice(["size", "size", "rank", "type", "layout"])
    if how == "size":
        channels_last = data.info().num_channels() > 1 and stored.dtype.kind != "c"
        axis = source.randrange(stored.ndim - channels_last)
        size = source.choice(
            [1, max(stored.shape[axis] - 1, 1), stored.shape[axis] + 1, stored.shape[axis] * 2]
        )
        stored = stored.take(np.arange(size) % stored.shape[axis], axis)
    elif how == "rank":
        stored = np.stack([stored, stored]) if source.random() < 0.7 or stored.ndim == 1 else stored[0]
    elif how == "type":
        kind = source.choice(list(STORAGE))
        with np.errstate(all="ignore"):
            stored = stored.real.astype(STORAGE[kind])
        changes = {"data_type": kind, "format": acl.Format.UNKNOWN}
        changes["quantization"] = acl.QuantizationInfo(0.1) if kind in QUANTIZED else acl.QuantizationInfo()
    else:
        changes["layout"] = source.choice(list(acl.DataLayout))
    changes |= {side: stored for side in ("values", "expected") if getattr(data, side) is not None}
    return dataclasses.replace(data, **changes, inferable=False, defined=None)


def spoil_option(value, source):
    if isinstance(value, bool):
        return not value
    if isinstance(value, enum.Enum):
        return source.choice(list(type(value)))
    if isinstance(value, int):
        return source.choice([0, 1, 2, -1, -7, 6, 7, 255, value + 1, 2**31 - 1])
    if isinstance(value, float):
        return source.choice([0.0, -1.0, 1e-30, 1e30, value * 3])
    if isinstance(value, (list, tuple, acl.Coordinates, acl.Strides, acl.TensorShape)) and len(value):
        items = list(value)
        index = source.randrange(len(items))
        items[index : index + 1] = source.choice(
            [[], [items[index]] * 2, [spoil_option(items[index], source)]]
        )
        return items
    if isinstance(value, Option):  # an option struct: spoil one of the arguments that it was made from
        # accumulate would make the poisoned output an input.
        names = [name for name in arguments_of(value) if name != "accumulate"]
        chosen = source.choice(names) if names else None

        def spoil(item, name):
            other = spoil_option(item, source) if name == chosen else item
            fits = type(other) is type(item) and not (isinstance(other, int) and other < 0 <= item)
            return other if fits else item

        return map_arguments(value, spoil)
    return value


def spoil(problem, source, may_be_longer):
    """Returns a problem with one argument changed, and whether that one is an output with a wrong size."""
    if source.random() < 0.4:
        args, kwargs = list(problem.args), dict(problem.kwargs)
        key = source.choice([*range(len(args)), *kwargs])
        holder = kwargs if isinstance(key, str) else args
        holder[key] = spoil_option(holder[key], source)
        return Problem(*args, **kwargs), False
    old = source.choice(problem.tensors())
    new = spoil_tensor(old, source)

    def swap(value):
        if callable(value):
            return lambda place: value(lambda data: place(swap(data)))
        return [swap(item) for item in value] if isinstance(value, list) else new if value is old else value

    spoilt = Problem(
        *map(swap, problem.args), **{name: swap(value) for name, value in problem.kwargs.items()}
    )
    fits = new.stored.size == old.stored.size or (may_be_longer and new.stored.size > old.stored.size)
    return spoilt, old.values is None and old.inferable and not fits


@pytest.mark.parametrize("name", CPU_LAYERS)
def test_a_spoilt_argument_is_refused_or_harmless(name):
    """Only a problem that is accepted as it stands counts towards the examples."""
    spoilt = 0
    for case, source in draws(name, "spoilt"):
        seed = source.randrange(2**32)
        try:
            problem = case.problem(case.draw(source, wild=False))
            Trial(case.layer, problem, seed)
        except (Unsupported, acl.ValidationError):
            continue
        with contextlib.suppress(acl.ValidationError):
            check_harmless(case, seed, *spoil(problem, source, name == "CPPNonMaximumSuppression"))
        spoilt += 1
        if spoilt == EXAMPLES:
            return
    pytest.fail(f"only {spoilt} problems were accepted before they were spoilt")


def check_harmless(case, seed, problem, must_refuse):
    """There is no reference. It must not crash, write outside its outputs, or read garbage."""
    print(problem)
    runs = [list(Trial(case.layer, problem, seed, poison).results(problem)) for poison in (0xFF, 0x3C)]
    assert not must_refuse, "an output of the wrong size was accepted"
    for (index, data, first), (_, _, second) in zip(*runs, strict=True):
        one, other = (np.ascontiguousarray(array).view(np.uint8) for array in (first, second))
        untouched = (one == 0xFF) & (other == 0x3C)
        differs = (one != other) & ~untouched
        assert not differs.any(), f"tensor {index} depends on memory outside the inputs"
        assert data.defined is not None or not data.inferable or not untouched.all(), (
            f"tensor {index} was not written"
        )
