"""What every network has in common."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Network(nn.Module):
    """Maps (batch, channel, *space) to class scores of the same size.

    Attributes:
        dimensions: How many spatial axes it has.
        multiple: `scores` needs sizes that are multiples of this; `forward` takes any.
    """

    dimensions: ClassVar[int] = 2
    multiple: int

    def scores(self, image: Tensor) -> list[Tensor]:
        """Return the result's logits, followed in training by those of any side outputs."""
        raise NotImplementedError

    def forward(self, image: Tensor) -> list[Tensor]:
        size = image.shape[2:]
        padding = [amount for side in reversed(size) for amount in (0, -side % self.multiple)]
        if not any(padding):
            return self.scores(image)
        original = tuple(slice(side) for side in (None, None, *size))
        return [logits[original] for logits in self.scores(F.pad(image, padding, mode="replicate"))]

    @property
    def memory_format(self) -> torch.memory_format:
        """The channels-last layout, in which convolutions run fastest."""
        return torch.channels_last if self.dimensions == 2 else torch.channels_last_3d
