"""PyTorch: eager and compiled, and on CUDA each of those replayed as a graph."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional
from torch.optim.adam import adam

from harness.peers import training, worker
from harness.peers.data import Array, Normal
from harness.peers.expressions import Expression, Operations
from harness.peers.timing import WARM_UP_CALLS
from harness.peers.worker import Modes, Runnable, Scope
from harness.results import COMPILED, EAGER, GRAPH_SUFFIX

OPERATIONS = Operations(
    tanh=torch.tanh,
    sigmoid=torch.sigmoid,
    sqrt=torch.sqrt,
    softmax=torch.softmax,
    layer_norm=lambda x: functional.layer_norm(x, x.shape[-1:]),
    transposed_copy=lambda x: x.t().contiguous(),
    matmul=torch.matmul,
    matmul_add=lambda a, b, bias: torch.addmm(bias, a, b),
    gelu=functional.gelu,
    negate_into=lambda x, out: torch.neg(x, out=out),
)


def compiled(function: Callable[..., Array]) -> Callable[..., Array]:
    # Forgetting earlier cases keeps Dynamo from checking their guards, or hitting its limit.
    torch.compiler.reset()
    result: Callable[..., Array] = torch.compile(function, fullgraph=True, dynamic=False)
    return result


def captured(runnable: Runnable) -> Runnable:
    """The same work as a CUDA graph. It reads its inputs where they lie, so it copies none."""
    # Libraries set up their per-stream workspaces on first use, which a capture cannot hold.
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_CALLS):
            runnable.call()
    torch.cuda.synchronize()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = runnable.call()

    def replay() -> Array:
        graph.replay()
        return result

    return Runnable(replay, runnable.reset)


def mlp_loss(parameters: list[Array], x: Array, labels: Array) -> Array:
    for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        x = functional.linear(x, weight, bias).relu_()
    return functional.cross_entropy(functional.linear(x, *parameters[-2:]), labels)


class Trainer:
    """Holds its state in tensors that never move, as a CUDA graph needs."""

    def __init__(self, problem: training.Training, device: object) -> None:
        self._inputs = torch.tensor(problem.inputs, device=device)
        self._labels = torch.tensor(problem.labels, device=device)
        # PyTorch keeps a weight as [outputs, inputs].
        self._initial = [torch.tensor(p.T.copy(), device=device) for p in problem.parameters]
        self._parameters = [p.clone() for p in self._initial]
        self._leaves = [p.detach().requires_grad_() for p in self._parameters]
        self._means = [torch.zeros_like(p) for p in self._initial]
        self._mean_squares = [torch.zeros_like(p) for p in self._initial]
        self._steps = [torch.zeros((), device=device) for _ in self._initial]

    def reset(self) -> None:
        for parameter, initial in zip(self._parameters, self._initial, strict=True):
            parameter.copy_(initial)
        for state in self._means + self._mean_squares + self._steps:
            state.zero_()

    def eager_step(self) -> Array:
        loss = mlp_loss(self._leaves, self._inputs, self._labels)
        self._fused_update(list(torch.autograd.grad(loss, self._leaves)))
        return loss.detach()

    def traceable_step(self) -> Array:
        """Forward, backward and update as one graph, which the compiler can fuse throughout."""
        differentiate = torch.func.grad_and_value(mlp_loss)
        gradients, loss = differentiate(self._parameters, self._inputs, self._labels)
        step = self._steps[0].add_(1)
        states = zip(self._parameters, gradients, self._means, self._mean_squares, strict=True)
        # Spelled out, as Dynamo cannot trace torch.optim's own on CUDA.
        for parameter, gradient, mean, mean_square in states:
            updated = training.adam_update(parameter, gradient, mean, mean_square, step)
            for state, value in zip((parameter, mean, mean_square), updated, strict=True):
                state.copy_(value)
        return loss

    def _fused_update(self, gradients: list[Array]) -> None:
        adam(
            self._parameters,
            gradients,
            self._means,
            self._mean_squares,
            max_exp_avg_sqs=[],
            state_steps=self._steps,
            fused=True,
            capturable=True,
            amsgrad=False,
            beta1=training.BETA1,
            beta2=training.BETA2,
            lr=training.LEARNING_RATE,
            weight_decay=0,
            eps=training.EPSILON,
            maximize=False,
        )


class Torch:
    def __init__(self, device_id: str) -> None:
        self._device = torch.device(device_id)
        self._is_cuda = self._device.type == "cuda"
        torch.set_float32_matmul_precision("highest")
        if self._is_cuda:
            torch.cuda.set_device(self._device.index or 0)

    def generator(self, seed: int) -> Normal:
        state = torch.Generator(self._device).manual_seed(seed)
        return partial(torch.randn, generator=state, device=self._device)

    def expression_modes(self, problem: Expression, scope: Scope) -> Modes:
        dtype = getattr(torch, problem.dtype)
        inputs = [x.to(dtype) for x in problem.inputs]
        formula = problem.formula

        def function(*arguments: Array) -> Array:
            return formula(OPERATIONS, *arguments)

        eager = Runnable(partial(function, *inputs))
        if scope is Scope.PROBE:
            return {EAGER: lambda: eager}
        modes = self._modes(EAGER, eager)
        if scope is Scope.ALL:
            modes |= self._modes(COMPILED, Runnable(partial(compiled(function), *inputs)))
        return modes

    def training_modes(self, problem: training.Training) -> Modes:
        trainer = Trainer(problem, self._device)
        eager = Runnable(trainer.eager_step, trainer.reset)
        optimized = Runnable(compiled(trainer.traceable_step), trainer.reset)
        return self._modes(EAGER, eager) | self._modes(COMPILED, optimized)

    def wait(self, result: Array) -> None:
        if self._is_cuda:
            torch.cuda.synchronize()

    def to_numpy(self, x: Array) -> Array:
        return x.float().cpu().numpy()

    def _modes(self, name: str, runnable: Runnable) -> Modes:
        modes: Modes = {name: lambda: runnable}
        if self._is_cuda:
            modes[name + GRAPH_SUFFIX] = partial(captured, runnable)
        return modes


if __name__ == "__main__":
    worker.main("torch", Torch)
