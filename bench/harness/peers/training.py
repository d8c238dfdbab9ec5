"""One training step of an MLP, with ReLU, cross-entropy and Adam: the inputs and the reference."""

from itertools import pairwise

import numpy as np

from harness.catalog import Sizes
from harness.peers.data import Array, RandomData
from harness.peers.expressions import numpy_softmax

# As in bench/workloads/training.cpp.
LEARNING_RATE = 1e-5
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
CHECKED_STEPS = 3


def adam_update(
    parameter: Array, gradient: Array, mean: Array, mean_square: Array, step: Array
) -> tuple[Array, Array, Array]:
    """The new parameter and moments, in NumPy, PyTorch or JAX. `step` counts from 1."""
    mean = BETA1 * mean + (1 - BETA1) * gradient
    mean_square = BETA2 * mean_square + (1 - BETA2) * gradient * gradient
    scale = (mean_square * (1 / (1 - BETA2**step))) ** 0.5 + EPSILON
    return parameter - LEARNING_RATE / (1 - BETA1**step) * mean / scale, mean, mean_square


class Training:
    def __init__(self, sizes: Sizes, random: RandomData) -> None:
        batch, *widths = sizes
        self.inputs = random.normal((batch, widths[0]))
        self.labels = random.below(widths[-1], batch)
        # Each layer's weight, as [inputs, outputs], and then its bias.
        self.parameters = [
            random.normal(shape, deviation=inputs**-0.5)
            for inputs, outputs in pairwise(widths)
            for shape in ((inputs, outputs), (outputs,))
        ]

    def expected(self) -> Array:
        """The losses of the first CHECKED_STEPS steps."""
        states = [(parameter.astype(np.float64), 0, 0) for parameter in self.parameters]
        losses = []
        for step in range(1, CHECKED_STEPS + 1):
            loss, gradients = self._loss_and_gradients([state[0] for state in states])
            losses.append(loss)
            states = [
                adam_update(parameter, gradient, mean, mean_square, step)
                for (parameter, mean, mean_square), gradient in zip(states, gradients, strict=True)
            ]
        return np.array(losses)

    def _loss_and_gradients(self, parameters: list[Array]) -> tuple[float, list[Array]]:
        weights, biases = parameters[::2], parameters[1::2]
        layer_inputs = [self.inputs.astype(np.float64)]
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            layer_inputs.append(np.maximum(layer_inputs[-1] @ weight + bias, 0))

        slope = numpy_softmax(layer_inputs[-1] @ weights[-1] + biases[-1], 1)
        right_classes = np.arange(len(self.labels)), self.labels
        loss = -np.log(slope[right_classes]).mean()
        slope[right_classes] -= 1
        slope /= len(self.labels)

        gradients: list[Array] = []
        for x, weight in zip(reversed(layer_inputs), reversed(weights), strict=True):
            gradients[:0] = x.T @ slope, slope.sum(0)
            slope = (slope @ weight.T) * (x > 0)
        return loss, gradients
