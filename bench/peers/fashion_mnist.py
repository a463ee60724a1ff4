"""Times examples/fashion_mnist and the same recipe in PyTorch, each from the process's start to its score."""

import argparse
import gzip
import subprocess
import sys
import time
from pathlib import Path

DATA = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH, RATE = 5, 64, 0.005


def train_with_pytorch() -> None:
    import torch
    from torch import nn

    def read(part: str) -> tuple[torch.Tensor, torch.Tensor]:
        images, labels = (
            torch.frombuffer(bytearray(gzip.decompress((DATA / name).read_bytes())), dtype=torch.uint8)
            for name in (f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz")
        )
        return images[16:].reshape(-1, 1, 28, 28), labels[8:].long()

    torch.manual_seed(0)
    images, labels = read("train")
    net = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 7 * 7, 10)),
    ).to(memory_format=torch.channels_last)  # The quicker layout on a CPU.
    adam = torch.optim.Adam(net.parameters(), lr=RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(adam, 1, 0, EPOCHS * len(labels.split(BATCH)))
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(labels)).split(BATCH):
            adam.zero_grad()
            nn.functional.cross_entropy(net(images[rows] / 255), labels[rows]).backward()
            adam.step()
            schedule.step()

    images, labels = read("t10k")
    with torch.inference_mode():
        guesses = torch.cat([net.eval()(batch / 255).argmax(1) for batch in images.split(100)])
    print(f"test accuracy: {(guesses == labels).float().mean():.3f}")


def timed(name: str, command: list[str]) -> float:
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    seconds = time.perf_counter() - start
    print(f"{name}: {seconds:.1f} s, {output.splitlines()[-1]}")
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", help="the built example; without it, only train with PyTorch")
    program = parser.parse_args().program
    if program is None:
        train_with_pytorch()
    else:
        ours = timed("xgrad", [program, f"--epochs={EPOCHS}", f"--batch={BATCH}", f"--rate={RATE}"])
        print(f"xgrad is {timed('PyTorch', [sys.executable, __file__]) / ours:.1f} times as fast")
