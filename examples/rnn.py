"""An RNN over a sequence: configured once, and run once for each step in time."""

import numpy as np

import acl_py as acl

STEPS, BATCH, FEATURES, UNITS = 6, 3, 11, 7
random = np.random.default_rng(0)
sequence = random.standard_normal((STEPS, BATCH, FEATURES), np.float32)
weights = random.standard_normal((UNITS, FEATURES), np.float32) / 4
recurrent = random.standard_normal((UNITS, UNITS), np.float32) / 4
bias = random.standard_normal(UNITS, np.float32)

x = acl.Tensor.from_numpy(sequence[0])
hidden = acl.Tensor.from_numpy(np.zeros((BATCH, UNITS), np.float32))  # each run updates it
output = acl.Tensor()
tanh = acl.ActivationLayerInfo(acl.ActivationLayerInfo.ActivationFunction.TANH, 1, 1)
rnn = acl.NERNNLayer()
rnn.configure(x, *map(acl.Tensor.from_numpy, (weights, recurrent, bias)), hidden, output, tanh)

expected = np.zeros((BATCH, UNITS))
for step in sequence:
    x.numpy()[...] = step
    rnn.run()
    expected = np.tanh(step @ weights.T + expected @ recurrent + bias)
    np.testing.assert_allclose(output.numpy(), expected, atol=1e-5)

print(f"{STEPS} steps match NumPy; the first sample ends at {output.numpy()[0].round(3)}")
