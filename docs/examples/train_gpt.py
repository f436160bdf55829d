"""Trains a small GPT on bytes in bf16, with Attile's attention and with PyTorch's.

Prints the losses as CSV. The text is the source of Python's standard library, unless one is given.
"""

import argparse
import csv
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

import attile

Attention = Callable[..., Tensor]
ATTENTIONS: dict[str, Attention] = {
    "Attile": attile.scaled_dot_product_attention,
    "PyTorch": nn.functional.scaled_dot_product_attention,
}
LAYERS, HEADS, WIDTH = 4, 4, 256


class Block(nn.Module):
    def __init__(self, attention: Attention) -> None:
        super().__init__()
        self.attention = attention
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.project = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.project(self.attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt(nn.Module):
    def __init__(self, attention: Attention, context: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(256, WIDTH)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.positions = nn.Parameter(0.1 * torch.randn(context, WIDTH))
        blocks = (Block(attention) for _ in range(LAYERS))
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(self.embed(tokens) + self.positions)


def train(
    attention: Attention, text: Tensor, seed: int, run: argparse.Namespace
) -> Iterator[Tensor]:
    """Yields each step's loss. The seed decides the first weights and the batches."""
    torch.manual_seed(seed)
    model = Gpt(attention, run.context).to(text.device)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, run.steps, cycle_momentum=False)
    windows = text.unfold(0, run.context + 1, 1)
    for starts in torch.randint(len(windows), (run.steps, run.batch)).to(text.device):
        tokens = windows[starts].long()
        with torch.autocast(text.device.type, torch.bfloat16):
            loss = nn.functional.cross_entropy(
                model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()
            )
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        yield loss.detach()


def read_text(files: list[Path]) -> Tensor:
    files = files or sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return torch.frombuffer(bytearray().join(map(Path.read_bytes, files)), dtype=torch.uint8)


def draw(losses: dict[str, list[float]], path: Path, steps: int = 10) -> None:
    """Each point is the mean of so many steps."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6, 3), layout="constrained").subplots()
    for number, (label, curve) in enumerate(losses.items()):
        means = torch.tensor(curve).unfold(0, steps, steps).mean(1)
        style = f"C{number // 2}" + ("-" if label.startswith("Attile") else "x")
        axes.plot(range(steps, len(curve) + 1, steps), means, style, label=label, markersize=4)
    axes.set(xlabel="step", ylabel="loss")
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        axes.figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="*", type=Path, help="files to learn from")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the curves in")
    for name, default in (("--steps", 400), ("--batch", 32), ("--context", 256)):
        parser.add_argument(name, type=int, default=default)
    run = parser.parse_args()
    text = read_text(run.text).to("cuda" if torch.cuda.is_available() else "cpu")
    losses = {
        f"{name}, seed {seed}": torch.stack(list(train(attention, text, seed, run))).tolist()
        for seed in run.seeds
        for name, attention in ATTENTIONS.items()
    }
    rows = ([f"{loss:.4f}" for loss in row] for row in zip(*losses.values(), strict=True))
    csv.writer(sys.stdout, lineterminator="\n").writerows([list(losses), *rows])
    if run.chart:
        draw(losses, run.chart)


if __name__ == "__main__":
    main()
