"""The two networks of a conditional GAN. Each takes its input with the one-hot class appended."""

from typing import TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from outerfold.methods.gan_design import GANDesign

Network = TypeVar("Network", bound=nn.Sequential)


def build_generator(design: GANDesign, columns: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    width = design.latent + 2
    for units in design.generator:
        layers.append(nn.Linear(width, units))
        layers += [nn.BatchNorm1d(units)] if design.normalised else []
        layers.append(nn.LeakyReLU(design.leak))
        layers += [nn.Dropout(design.dropout)] if design.dropout else []
        width = units
    return _initialised(nn.Sequential(*layers, nn.Linear(width, columns)), design)


def build_critic(design: GANDesign, columns: int) -> "Critic":
    kind = Discriminator if design.penalty is None else Critic if design.normalised else PiecewiseLinearCritic
    return _initialised(kind(design, columns), design)


def _initialised(network: Network, design: GANDesign) -> Network:
    for layer in network if design.he_uniform else ():
        if isinstance(layer, nn.Linear):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
    return network


class Critic(nn.Sequential):
    """Scores how real a row looks. Autograd finds the gradients of both losses."""

    def __init__(self, design: GANDesign, columns: int) -> None:
        layers: list[nn.Module] = []
        width = columns + 2
        for units in design.critic:
            layers.append(nn.Linear(width, units))
            layers += [nn.LayerNorm(units)] if design.normalised else []
            layers.append(nn.LeakyReLU(design.leak))
            width = units
        super().__init__(*layers, nn.Linear(width, 1))
        self.leak, self.penalty = design.leak, design.penalty or 0.0

    def set_gradients(self, real: Tensor, fake: Tensor, mixed: Tensor) -> Tensor:
        """Differentiate the WGAN-GP loss into each parameter's `grad`. Returns the Wasserstein estimate."""
        on_real, on_fake = self(torch.cat([real, fake])).chunk(2)
        distance = on_real.mean() - on_fake.mean()
        penalty = (self.slope(mixed, differentiable=True).norm(dim=1) - 1).square().mean()
        self.zero_grad()
        (self.penalty * penalty - distance).backward(inputs=list(self.parameters()))
        return distance.detach()

    def slope(self, rows: Tensor, differentiable: bool = False) -> Tensor:
        """The gradient of each row's score by its values, without the class columns."""
        rows = rows.detach().requires_grad_()
        return torch.autograd.grad(self(rows).sum(), rows, create_graph=differentiable)[0][:, :-2]


class Discriminator(Critic):
    """The original GAN's critic: a classifier of real against fake, with no penalty."""

    def set_gradients(self, real: Tensor, fake: Tensor, mixed: Tensor) -> Tensor:
        """Returns the cross-entropy."""
        on_real, on_fake = self(torch.cat([real, fake])).chunk(2)
        loss = -(functional.logsigmoid(on_real) + functional.logsigmoid(-on_fake)).mean()
        self.zero_grad()
        loss.backward()
        return loss.detach()

    def slope(self, rows: Tensor, differentiable: bool = False) -> Tensor:
        """Of log D, which unlike log(1 − D) does not vanish while fakes are poor."""
        rows = rows.detach().requires_grad_()
        return torch.autograd.grad(functional.logsigmoid(self(rows)).sum(), rows)[0][:, :-2]


class PiecewiseLinearCritic(Critic):
    """The same gradients in closed form, for a critic without normalisation layers.

    Such a critic is linear around each row. The penalty's gradient is therefore an ordinary backward
    pass in which each layer's input is replaced by its derivative along the direction that the
    penalty pushes, so real, fake and mixed rows share one pass and one product per layer.
    """

    def __init__(self, design: GANDesign, columns: int) -> None:
        super().__init__(design, columns)
        self.linear = [layer for layer in self if isinstance(layer, nn.Linear)]

    @torch.no_grad()
    def set_gradients(self, real: Tensor, fake: Tensor, mixed: Tensor) -> Tensor:
        batch = len(real)
        inputs, deltas, scores = self._sweep(torch.cat([real, fake, mixed]))
        slope = deltas[0][2 * batch :] @ self.linear[0].weight
        slope[:, -2:] = 0
        norm = slope.norm(dim=1, keepdim=True).clamp_min_(1e-12)
        tangent = slope.mul_((1 - 1 / norm) * (2 * self.penalty))
        for layer, seen, delta in zip(self.linear, inputs, deltas, strict=True):
            if layer is not self.linear[0]:
                tangent = self._through_activation(tangent, seen[2 * batch :])
            seen[2 * batch :] = tangent
            delta[:batch].neg_()
            layer.weight.grad = (delta.T @ seen).div_(batch)
            layer.bias.grad = delta[: 2 * batch].sum(dim=0).div_(batch)
            tangent = functional.linear(tangent, layer.weight)
        return (scores[:batch] - scores[batch : 2 * batch]).mean()

    @torch.no_grad()
    def slope(self, rows: Tensor, differentiable: bool = False) -> Tensor:
        return self._sweep(rows)[1][0] @ self.linear[0].weight[:, :-2]

    def _sweep(self, rows: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """Each layer's input, the score's gradient by each layer's output, and the scores."""
        *hidden, last = self.linear
        inputs = [rows]
        for layer in hidden:
            inputs.append(functional.leaky_relu_(layer(inputs[-1]), self.leak))
        scores = last(inputs[-1])
        deltas = [torch.ones_like(scores)]
        for layer, seen in zip(self.linear[:0:-1], inputs[:0:-1], strict=True):
            back = layer.weight.expand_as(seen) if layer is last else deltas[0] @ layer.weight
            deltas.insert(0, self._through_activation(back, seen))
        return inputs, deltas, scores

    def _through_activation(self, change: Tensor, output: Tensor) -> Tensor:
        return cast(Tensor, torch.ops.aten.leaky_relu_backward(change, output, self.leak, True))
