"""The peers: the FTIR paper's two networks, as a competent user writes them in PyTorch."""

import numpy as np
import torch
from torch import nn


def fit_cnn(X: np.ndarray, y: np.ndarray, epochs: int, batch_size: int, device: str = "cpu") -> nn.Module:
    x = torch.tensor((X - X.mean(axis=0)) / X.std(), dtype=torch.float32, device=device)[:, None]
    labels = torch.tensor(y, device=device)
    length = ((X.shape[1] - 4) // 2 - 4) // 2
    network = nn.Sequential(
        *(nn.Conv1d(1, 10, 5), nn.ReLU(), nn.BatchNorm1d(10), nn.MaxPool1d(2)),
        *(nn.Conv1d(10, 10, 5), nn.ReLU(), nn.BatchNorm1d(10), nn.MaxPool1d(2)),
        nn.Flatten(),
        *(nn.Linear(10 * length, 64), nn.ReLU(), nn.Dropout(0.1)),
        *(nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.2)),
        nn.Linear(32, 2),
    ).to(device)
    optimiser = torch.optim.RMSprop(network.parameters(), 1e-3, alpha=0.9, eps=1e-7)
    for _ in range(epochs):
        for batch in torch.randperm(len(x), device=device).split(batch_size):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), labels[batch]).backward()
            optimiser.step()
    return network


def fit_paper_gan(X: np.ndarray, y: np.ndarray, steps: int, batch_size: int = 64) -> nn.Module:
    x = torch.tensor((X - X.mean(axis=0)) / X.std(), dtype=torch.float32)
    labels = nn.functional.one_hot(torch.tensor(y)).float()
    generator, critic = nn.Sequential(), nn.Sequential()
    for inputs, units in ((102, 256), (256, 512), (512, 1024)):
        generator += nn.Sequential(nn.Linear(inputs, units), nn.BatchNorm1d(units), nn.LeakyReLU(0.2), nn.Dropout(0.3))
    generator.append(nn.Linear(1024, X.shape[1]))
    for inputs, units in ((X.shape[1] + 2, 2048), (2048, 1024), (1024, 512)):
        critic += nn.Sequential(nn.Linear(inputs, units), nn.LayerNorm(units), nn.LeakyReLU(0.2))
    critic.append(nn.Linear(512, 1))
    for_generator = torch.optim.Adam(generator.parameters(), 1e-4, (0.0, 0.9), fused=True)
    for_critic = torch.optim.Adam(critic.parameters(), 1e-4, (0.0, 0.9), fused=True)

    def generate(label: torch.Tensor) -> torch.Tensor:
        return generator(torch.cat([torch.randn(batch_size, 100), label], 1))

    def judge(rows: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return critic(torch.cat([rows, label], 1))

    for _ in range(steps):
        for _ in range(5):
            batch = torch.randint(len(x), (batch_size,))
            real, label = x[batch], labels[batch]
            with torch.no_grad():
                fake = generate(label)
            mixed = torch.lerp(real, fake, torch.rand(batch_size, 1)).requires_grad_()
            (slope,) = torch.autograd.grad(judge(mixed, label).sum(), mixed, create_graph=True)
            penalty = (slope.norm(dim=1) - 1).square().mean()
            for_critic.zero_grad()
            (judge(fake, label).mean() - judge(real, label).mean() + 10 * penalty).backward()
            for_critic.step()
        for_generator.zero_grad()
        (-judge(generate(label), label).mean()).backward(inputs=list(generator.parameters()))
        for_generator.step()
    return generator
