"""Makes digits.onnx, the model that fine_tune starts from. It needs torch and onnx."""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from torch import nn

folder = Path(__file__).parent
torch.manual_seed(0)
rows = torch.from_numpy(np.loadtxt(folder / "digits.csv", np.float32, delimiter=",", max_rows=30))
images, labels = rows[:, :-1].reshape(-1, 1, 8, 8), rows[:, -1].long()

layers = OrderedDict(c1=nn.Conv2d(1, 16, 3, padding=1), relu=nn.ReLU(), pool=nn.MaxPool2d(2))
net = nn.Sequential(layers | OrderedDict(flatten=nn.Flatten(), out=nn.Linear(256, 10)))
adam = torch.optim.Adam(net.parameters())
for _ in range(100):
    adam.zero_grad()
    nn.functional.cross_entropy(net(images), labels).backward()
    adam.step()

# This exporter leaves no paths of the source in the file.
torch.onnx.export(
    net.eval(),
    (images,),
    folder / "digits.onnx",
    input_names=["images"],
    output_names=["scores"],
    dynamic_axes={"images": {0: "batch"}, "scores": {0: "batch"}},
    dynamo=False,
)
