"""JAX, under jax.jit."""

from functools import partial
from itertools import count

import jax
import jax.numpy as jnp
import numpy as np

from harness.peers import worker
from harness.peers.data import Array, Normal
from harness.peers.expressions import Expression, Operations
from harness.peers.training import Training, adam_update
from harness.peers.worker import Modes, Runnable, Scope

JIT = "jax-jit"

# Each parameter with its two moments, and the number of steps taken.
State = tuple[list[tuple[Array, Array, Array]], Array]


def matmul(a: Array, b: Array) -> Array:
    # On a GPU, f32 products default to TF32.
    return jnp.matmul(a, b, precision="highest" if a.dtype == jnp.float32 else None)


OPERATIONS = Operations(
    tanh=jnp.tanh,
    sigmoid=jax.nn.sigmoid,
    sqrt=jnp.sqrt,
    softmax=jax.nn.softmax,
    layer_norm=partial(jax.nn.standardize, epsilon=1e-5),
    transposed_copy=jnp.transpose,
    matmul=matmul,
    matmul_add=lambda a, b, bias: matmul(a, b) + bias,
    gelu=partial(jax.nn.gelu, approximate=False),
    negate_into=lambda x, _: -x,
)


def mlp_loss(parameters: list[Array], x: Array, labels: Array) -> Array:
    for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        x = jax.nn.relu(matmul(x, weight) + bias)
    log_chances = jax.nn.log_softmax(matmul(x, parameters[-2]) + parameters[-1])
    return -jnp.take_along_axis(log_chances, labels[:, None], axis=1).mean()


def training_step(state: State, x: Array, labels: Array) -> tuple[State, Array]:
    entries, steps = state
    loss, gradients = jax.value_and_grad(mlp_loss)([entry[0] for entry in entries], x, labels)
    entries = [
        adam_update(parameter, gradient, mean, mean_square, steps + 1)
        for (parameter, mean, mean_square), gradient in zip(entries, gradients, strict=True)
    ]
    return (entries, steps + 1), loss


class Trainer:
    def __init__(self, problem: Training) -> None:
        self._initial = problem.parameters
        self._batch = jnp.array(problem.inputs), jnp.array(problem.labels, jnp.int32)
        # Donating the state lets each step update it in place.
        self._step = jax.jit(training_step, donate_argnums=0)
        self.reset()

    def reset(self) -> None:
        entries = [(p, np.zeros_like(p), np.zeros_like(p)) for p in self._initial]
        self._state = jax.tree.map(jnp.array, (entries, np.float32(0)))

    def step(self) -> Array:
        self._state, loss = self._step(self._state, *self._batch)
        return loss


class Jax:
    def __init__(self, device_id: str) -> None:
        platform, _, index = device_id.partition(":")
        jax.config.update("jax_default_device", jax.devices(platform)[int(index or 0)])

    def generator(self, seed: int) -> Normal:
        key, draws = jax.random.key(seed), count()
        return lambda shape: jax.random.normal(jax.random.fold_in(key, next(draws)), shape)

    def expression_modes(self, problem: Expression, scope: Scope) -> Modes:
        inputs = [x.astype(problem.dtype) for x in problem.inputs]
        function = jax.jit(partial(problem.formula, OPERATIONS))
        return {JIT: lambda: Runnable(partial(function, *inputs))}

    def training_modes(self, problem: Training) -> Modes:
        trainer = Trainer(problem)
        return {JIT: lambda: Runnable(trainer.step, trainer.reset)}

    def wait(self, result: Array) -> None:
        # A device runs its computations in order, so the last one's result stands for all.
        result.block_until_ready()

    def to_numpy(self, x: Array) -> Array:
        return np.asarray(x).astype(np.float32)


if __name__ == "__main__":
    worker.main(JIT, Jax)
