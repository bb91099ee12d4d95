"""The one trainer behind every GAN: class-conditional, with the loss that its design names."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from outerfold.methods.base import Checkpoint
from outerfold.methods.gan_design import GANDesign
from outerfold.methods.gan_networks import build_critic, build_generator


class Trainer:
    def __init__(self, design: GANDesign, rows: Tensor, codes: np.ndarray) -> None:
        self.design = design
        self.generator = build_generator(design, rows.shape[1]).to(rows.device)
        self.critic = build_critic(design, rows.shape[1]).to(rows.device)
        self.distances = rows.new_zeros(design.steps)
        self._labelled = torch.cat([rows, one_hot(codes, rows.device)], dim=1)
        # Each class fills half of a batch, as it does half of what is sampled.
        self._chance = torch.tensor(1 / np.bincount(codes)[codes], dtype=torch.float32, device=rows.device)
        self._for_generator = Adam(self.generator.parameters(), design)
        self._for_critic = Adam(self.critic.parameters(), design)
        self._average = [p.detach().clone() for p in self.generator.parameters()] if design.averaging else []
        # Tensors that the caller changes in place between steps. They are checkpointed with the rest.
        self.callers_state: list[Tensor] = []

    def run(self, checkpoint: Checkpoint | None = None) -> Iterator[int]:
        """Train, yielding the number of generator steps taken after each. The caller may stop early."""
        weights = [parameter.detach() for parameter in self.generator.parameters()]
        saved = checkpoint.load() if checkpoint else None
        for step in range(self._resume(saved) if saved else 0, self.design.steps):
            if checkpoint and checkpoint.is_due():
                checkpoint.save(self._progress(step))
            self.distances[step] = self._step()
            if self._average:
                # Early on the decay is lower, so that the random start is forgotten.
                torch._foreach_lerp_(self._average, weights, 1 - min(self.design.averaging, step / (step + 10)))
            yield step + 1
        if self._average:
            torch._foreach_copy_(weights, self._average)

    def _tensors(self) -> list[Tensor]:
        networks = (tensor for network in (self.generator, self.critic) for tensor in network.state_dict().values())
        optimisers = (*self._for_generator.tensors(), *self._for_critic.tensors())
        return [*networks, *optimisers, *self._average, self.distances, *self.callers_state]

    def _progress(self, step: int) -> dict[str, np.ndarray]:
        """All that the remaining steps depend on, so that a resumed training ends on the same weights."""
        state = {str(place): tensor for place, tensor in enumerate(self._tensors())} | {"cpu": torch.get_rng_state()}
        if self.distances.is_cuda:
            state["cuda"] = torch.cuda.get_rng_state(self.distances.device)
        return {"step": np.array(step)} | {name: tensor.cpu().numpy() for name, tensor in state.items()}

    def _resume(self, saved: dict[str, np.ndarray]) -> int:
        for place, tensor in enumerate(self._tensors()):
            tensor.copy_(torch.tensor(saved[str(place)]))
        torch.set_rng_state(torch.tensor(saved["cpu"]))
        if self.distances.is_cuda and "cuda" in saved:
            torch.cuda.set_rng_state(torch.tensor(saved["cuda"]), self.distances.device)
        return saved["step"].item()

    def _step(self) -> Tensor:
        design = self.design
        real = self._draw(design.critic_steps * design.batch_size)
        classes = real[:, -2:]
        with torch.no_grad():
            fake = torch.cat([self._generate(classes), classes], dim=1)
        mixed = torch.lerp(real, fake, torch.rand(len(real), 1, device=real.device))
        for batch in zip(*(rows.split(design.batch_size) for rows in (real, fake, mixed)), strict=True):
            distance = self.critic.set_gradients(*batch)
            self._for_critic.step()

        classes = classes[: design.batch_size]
        fake = self._generate(classes)
        self.generator.zero_grad()
        fake.backward(self.critic.slope(torch.cat([fake.detach(), classes], dim=1)) / -len(fake))
        self._for_generator.step()
        return distance

    def _draw(self, count: int) -> Tensor:
        # With replacement, so that a cohort smaller than a batch trains all the same.
        return self._labelled.index_select(0, torch.multinomial(self._chance, count, replacement=True))

    def _generate(self, classes: Tensor) -> Tensor:
        noise = torch.randn(len(classes), self.design.latent, device=classes.device)
        return self.generator(torch.cat([noise, classes], dim=1))


class Adam:
    """PyTorch's fused Adam without its Optimizer class, whose import and upkeep outweigh a small step."""

    def __init__(self, parameters: Iterable[nn.Parameter], design: GANDesign) -> None:
        self._parameters: list[Tensor] = list(parameters)
        self._design = design
        self._means = [torch.zeros_like(p) for p in self._parameters]
        self._squares = [torch.zeros_like(p) for p in self._parameters]
        self._counts = [p.new_zeros(()) for p in self._parameters]

    def tensors(self) -> list[Tensor]:
        return [*self._means, *self._squares, *self._counts]

    @torch.no_grad()
    def step(self) -> None:
        grads = [p.grad for p in self._parameters if p.grad is not None]
        adam(
            *(self._parameters, grads, self._means, self._squares, [], self._counts),
            fused=True,
            amsgrad=False,
            beta1=self._design.betas[0],
            beta2=self._design.betas[1],
            lr=self._design.learning_rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )


def one_hot(codes: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(np.eye(2, dtype=np.float32)[codes], device=device)


@torch.no_grad()
def generate(generator: nn.Module, noise: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Rows for this noise, on whichever device the generator is."""
    device = next(generator.parameters()).device
    inputs = torch.cat([torch.tensor(noise, dtype=torch.float32, device=device), one_hot(codes, device)], dim=1)
    was_training = generator.training
    rows = generator.eval()(inputs)
    generator.train(was_training)
    return rows.cpu().double().numpy()
