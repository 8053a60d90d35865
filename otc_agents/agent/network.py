"""The Q-network: an encoder, one hidden layer, and a head for every action's returns."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from otc_agents.settings.schema import AgentSettings

_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # filters, kernel, stride


class Dense(nn.Linear):
    """A linear layer that, given a `sigma`, has the factorized noise of Fortunato et al.

    Noise is on exactly when a generator is passed, whatever `train()` and `eval()` say.
    Each call draws new noise.
    """

    def __init__(self, inputs: int, outputs: int, sigma: float | None) -> None:
        super().__init__(inputs, outputs)
        self.noisy = sigma is not None
        if sigma is not None:
            self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), sigma / math.sqrt(inputs)))
            self.bias_sigma = nn.Parameter(torch.full((outputs,), sigma / math.sqrt(inputs)))

    def forward(self, x: Tensor, noise: torch.Generator | None = None) -> Tensor:
        if noise is None or not self.noisy:
            return super().forward(x)
        drawn = torch.randn(self.in_features + self.out_features, generator=noise, device=x.device)
        noise_in, noise_out = (drawn.sign() * drawn.abs().sqrt()).split([self.in_features, self.out_features])
        weight = torch.addcmul(self.weight, self.weight_sigma, noise_out.outer(noise_in))
        return functional.linear(x, weight, torch.addcmul(self.bias, self.bias_sigma, noise_out))


class QNetwork(nn.Module):
    support: Tensor

    def __init__(self, settings: AgentSettings, shape: tuple[int, ...], action_count: int) -> None:
        """`shape` is one observation's: (stack, height, width, channels), or (stack, features)."""
        super().__init__()
        self.action_count, self.dueling = action_count, settings.dueling
        self.atoms = settings.atoms if settings.distributional else 1
        sigma = settings.noise_sigma if settings.noisy else None
        self.encoder, features = _encoder(settings, shape)
        self.hidden = Dense(features, settings.hidden_units, sigma)
        self.norm = nn.LayerNorm(settings.hidden_units) if settings.layer_norm else nn.Identity()
        self.head = Dense(settings.hidden_units, (action_count + self.dueling) * self.atoms, sigma)
        support = torch.linspace(settings.value_min, settings.value_max, self.atoms)
        self.register_buffer("support", support, persistent=False)
        self.encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, observations: Tensor, noise: torch.Generator | None = None) -> Tensor:
        """Logits over the support, or plain values if there is one atom: (batch, actions, atoms)."""
        x = observations.movedim(1, -2).flatten(-2)  # stacked frames become channels
        x = x.float().div_(255) if x.dtype == torch.uint8 else x
        x = self.encoder(x.movedim(-1, 1)).movedim(1, -1).flatten(1)  # channels stay last in memory
        x = self.norm(self.hidden(x, noise)).relu()
        outputs = self.head(x, noise).unflatten(1, (-1, self.atoms))
        if not self.dueling:
            return outputs
        value, advantages = outputs.split([1, self.action_count], dim=1)
        return advantages + (value - advantages.mean(1, keepdim=True))

    def values(self, outputs: Tensor) -> Tensor:
        """The expected returns that outputs stand for."""
        return outputs.softmax(-1) @ self.support if self.atoms > 1 else outputs.squeeze(-1)


def _encoder(settings: AgentSettings, shape: tuple[int, ...]) -> tuple[nn.Sequential, int]:
    if len(shape) == 2:
        return nn.Sequential(nn.Linear(math.prod(shape), settings.hidden_units), nn.ReLU()), settings.hidden_units
    side, channels = shape[1], shape[0] * shape[3]
    patch = side // 14
    small = ((16, patch, patch), (32, 4, 2))
    layers = nn.Sequential()
    for filters, kernel, stride in small if settings.encoder == "small" else _NATURE:
        padding = 0
        if settings.encoder == "nature_padded":  # TensorFlow's "same", which puts an odd pixel last
            padding = (math.ceil(side / stride) - 1) * stride + kernel - side
            if padding % 2:
                layers.append(nn.ZeroPad2d((0, 1, 0, 1)))
        layers.extend([nn.Conv2d(channels, filters, kernel, stride, padding // 2), nn.ReLU(inplace=True)])
        side, channels = (side + padding - kernel) // stride + 1, filters
    return layers, side * side * channels
