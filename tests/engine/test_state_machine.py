"""Random sequences of calls on a few tensors and layers, beside a model in NumPy."""

import os

import numpy as np
import pytest
from helpers import F32, RELU, close
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import acl_py as acl

pytestmark = pytest.mark.slow
SIDES = (5, 19)
slots, seeds = st.integers(0, 3), st.integers(0, 99)
# Name -> configure's arguments for inputs a, b and an output, and the reference.
LAYERS = {
    "NEActivationLayer": (lambda a, b, out: (a, out, RELU), lambda a, b: np.maximum(a, 0)),
    "NEGEMM": (lambda a, b, out: (a, b, None, out, 0.125, 0.0), lambda a, b: a @ b / 8),
    "NEFullyConnectedLayer": (lambda a, b, out: (a, b, None, out), lambda a, b: a @ b.T),
    "NETranspose": (lambda a, b, out: (a, out), lambda a, b: a.T),
}


class Model:
    def __init__(self, side=None):
        self.tensor, self.side = acl.Tensor(), side
        self.values = None  # what its memory should hold
        self.window = None  # an array through which the user can write to it
        if side:
            self.tensor.allocator().init(acl.TensorInfo([side, side], 1, F32))
            self.tensor.allocator().allocate()
            self.values = self.noise(side)
            self.tensor.numpy()[...] = self.values

    def noise(self, seed):
        return np.random.default_rng(seed).uniform(-1, 1, (self.side, self.side)).astype(np.float32)


def succeeds(call, expected, error):
    if expected:
        call()
    else:
        with pytest.raises(error):
            call()
    return expected


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.models = [Model(SIDES[0]) for _ in range(4)]
        self.objects = {name: getattr(acl, name)() for name in LAYERS}
        self.layers = {}

    @rule(slot=slots, side=st.sampled_from([None, *SIDES, SIDES[0]]))
    def replace(self, slot, side):
        self.models[slot] = Model(side)

    @rule(slot=slots, side=st.sampled_from(SIDES))
    def init(self, slot, side):
        model, info = self.models[slot], acl.TensorInfo([side, side], 1, F32)
        if succeeds(
            lambda: model.tensor.allocator().init(info),
            model.values is None or side == model.side,
            acl.StateError,
        ):
            model.side = side

    @rule(slot=slots)
    def allocate(self, slot):
        model = self.models[slot]
        if succeeds(model.tensor.allocator().allocate, model.side, acl.StateError) and model.values is None:
            model.values = np.zeros((model.side, model.side))

    @rule(slot=slots, seed=seeds, order=st.sampled_from("CF"))
    def import_memory(self, slot, seed, order):
        model = self.models[slot]
        array = np.array(model.noise(seed), order=order) if model.side else np.zeros(1, np.float32)
        if succeeds(lambda: model.tensor.allocator().import_memory(array), model.side, acl.StateError):
            model.values, model.window = array.copy(), array

    @rule(slot=slots)
    def free(self, slot):
        model = self.models[slot]
        model.tensor.allocator().free()
        model.values = model.window = None

    @rule(slot=slots, seed=seeds, keep=st.booleans())
    def write(self, slot, seed, keep):
        model = self.models[slot]
        if model.values is not None:
            window = model.tensor.numpy() if model.window is None else model.window
            window[...] = model.values = model.noise(seed)
            model.window = window if keep else None

    @rule(name=st.sampled_from(list(LAYERS)), a=slots, b=slots, out=slots)
    def configure(self, name, a, b, out):
        a, out = self.models[a], self.models[out]
        b = self.models[b] if "GEMM" in name or "Fully" in name else a
        arguments = LAYERS[name][0](a.tensor, b.tensor, out.tensor)
        fits = a.side and b.side == a.side and out.side in (None, a.side)
        if succeeds(lambda: self.objects[name].configure(*arguments), fits, acl.ValidationError):
            out.side, self.layers[name] = a.side, (a, b, out)

    @precondition(lambda self: self.layers)
    @rule(data=st.data(), times=st.integers(1, 2))
    def run(self, data, times):
        name = data.draw(st.sampled_from(sorted(self.layers)))
        a, b, out = self.layers[name]
        for _ in range(times):
            ready = a.side == b.side == out.side and a.values is not None and b.values is not None
            if succeeds(self.objects[name].run, ready, (acl.StateError, acl.ValidationError)):
                expected = LAYERS[name][1](a.values.astype(np.float64), b.values.astype(np.float64))
                scale = max(1, abs(a.values).max() * abs(b.values).max())
                if scale < 1e18:
                    close(out.tensor._storage.read() / scale, expected / scale)
                out.values = out.tensor._storage.read()

    @rule(name=st.sampled_from(list(LAYERS)))
    def drop_layer(self, name):
        self.objects[name] = getattr(acl, name)()
        self.layers.pop(name, None)

    @invariant()
    def nothing_else_has_changed(self):
        for model in self.models:
            assert model.tensor.allocator().is_allocated() == (model.values is not None)
            if model.values is not None:
                close(model.tensor._storage.read(), model.values, 0)


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=5 * int(os.environ.get("ACL_PY_EXAMPLES", "8")), stateful_step_count=40
)
