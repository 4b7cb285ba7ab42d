"""The gated PixelCNN and the row-LSTM PixelRNN, both class-conditional (van den Oord et al. 2016).

The PixelCNN's vertical stack at row r sees a rectangle of the rows above. Its horizontal stack sees
the pixels to the left, and the vertical stack. Together they leave no blind spot. The PixelRNN sees
a triangle that widens upwards, as far as the top row.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trine.images.mixture import COMPONENTS, parts_of
from trine.images.spec import ImageSpec

FIRST_REACH = 2  # columns to each side that the first vertical filter sees


def gate(x: Tensor) -> Tensor:
    content, opening = x.chunk(2, dim=1)
    return torch.tanh(content) * torch.sigmoid(opening)


class GatedLayer(nn.Module):
    """a = W_v ∗ v + c_v(label);  v′ = v + gate(a)
    h′ = h + W_o·gate(W_h ∗ h + W_l·a + c_h(label))"""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        # Each class's vector is a convolution's bias, so the convolutions have none.
        self.vertical = nn.Conv2d(channels, 2 * channels, (2, 3), padding=(0, 1), bias=False)
        self.horizontal = nn.Conv2d(channels, 2 * channels, (1, 2), bias=False)
        self.link = nn.Conv2d(2 * channels, 2 * channels, 1, bias=False)
        self.out = nn.Conv2d(channels, channels, 1, bias=False)
        self.vertical_class = nn.Parameter(torch.zeros(classes, 2 * channels))
        self.horizontal_class = nn.Parameter(torch.zeros(classes, 2 * channels))

    def forward(self, v: Tensor, h: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        above = self.vertical(F.pad(v, (0, 0, 1, 0)))
        above = above + self.vertical_class[labels, :, None, None].to(above.dtype)
        here = self.horizontal(F.pad(h, (1, 0))) + self.link(above)
        here = here + self.horizontal_class[labels, :, None, None].to(here.dtype)
        return v + gate(above), h + self.out(gate(here))


class RowLstm(nn.Module):
    """[i, f, o, g] = K_x ∗ h + K_s ∗ s of the row above + b(label)
    c = σ(f)·c of the row above + σ(i)·tanh(g);  s = σ(o)·tanh(c);  h′ = h + W_o·s"""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.horizontal = nn.Conv2d(channels, 4 * channels, (1, 2), bias=False)
        self.vertical = nn.Conv2d(channels, 4 * channels, (1, 3), padding=(0, 1), bias=False)
        self.out = nn.Conv2d(channels, channels, 1, bias=False)
        self.horizontal_class = nn.Parameter(torch.zeros(classes, 4 * channels))

    def forward(self, v: Tensor, h: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        given = self.horizontal(F.pad(h, (1, 0)))
        given = given + self.horizontal_class[labels, :, None, None].to(given.dtype)
        # Channels go last, and the rows first, so that each step is one product on whole memory.
        weight = self.vertical.weight.permute(3, 2, 1, 0).flatten(0, 2).to(given.dtype)
        rows = given.permute(2, 0, 3, 1).contiguous()
        state = cell = rows.new_zeros(*rows.shape[1:3], h.shape[1])
        states = []
        for row in rows:
            padded = F.pad(state, (0, 0, 1, 1))
            gates = row + torch.cat([padded[:, :-2], state, padded[:, 2:]], dim=2) @ weight
            enter, keep, show, content = gates.chunk(4, dim=2)
            cell = keep.sigmoid() * cell + enter.sigmoid() * content.tanh()
            states.append(state := show.sigmoid() * cell.tanh())
        return v, h + self.out(torch.stack(states, dim=1).permute(0, 3, 1, 2))


class PixelModel(nn.Module):
    def __init__(self, spec: ImageSpec, channels: int = 64, layers: int = 10) -> None:
        super().__init__()
        self.spec, self.recurrent, inputs = spec, spec.network == "pixelrnn", spec.channels + 1
        self.above = nn.Conv2d(
            inputs, channels, (1, 2 * FIRST_REACH + 1), padding="same", bias=False
        )
        self.left = nn.Conv2d(inputs, channels, 1, bias=False)
        # Convolutions cannot tell where they are, and a sleeve belongs in one place.
        self.position = nn.Parameter(torch.zeros(channels, spec.height, spec.width))
        kind = RowLstm if self.recurrent else GatedLayer
        self.layers = nn.ModuleList(kind(channels, len(spec.labels)) for _ in range(layers))
        self.hidden = nn.Conv2d(channels, 2 * channels, 1)
        self.head = nn.Conv2d(2 * channels, parts_of(spec.channels) * COMPONENTS, 1)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """images [count, channels, h, w] in [−1, 1] → mixtures [count, h, w, parts·components]."""
        x = torch.cat(
            [images, torch.ones_like(images[:, :1])], dim=1
        )  # ones tell pixels from padding
        x = x.contiguous(memory_format=torch.channels_last)
        v, h = self.above(F.pad(x, (0, 0, 1, -1))), self.left(F.pad(x, (1, -1)))
        v = v + self.position.to(v.dtype)
        h = h + (v if self.recurrent else self.position.to(h.dtype))
        for layer in self.layers:
            v, h = layer(v, h, labels)
        hidden = F.relu(self.hidden(h))
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 blurs the 256 levels
            mixture: Tensor = self.head(hidden.float())
        return mixture.permute(0, 2, 3, 1)
