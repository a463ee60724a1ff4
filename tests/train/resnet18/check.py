"""Compares xgrad's logits for timm/resnet18.a1_in1k with timm's own. Usage: check.py PROGRAM

It needs the timm package, and downloads 47 MB of weights.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
model = timm.create_model("resnet18", checkpoint_path=weights).eval()
torch.manual_seed(0)
images = torch.nn.functional.interpolate(torch.randn(4, 3, 32, 32), 224, mode="bicubic")

with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
    given, found = Path(folder, "images.safetensors"), Path(folder, "logits.safetensors")
    save_file({"images": images}, given)
    subprocess.run([sys.argv[1], weights, given, found], check=True)
    errors = {
        way: (load_file(found)[way] - model(images)).abs().max().item() for way in ("eager", "compiled")
    }

for way, error in errors.items():
    print(f"{way}: the logits differ by at most {error:.1e}")
sys.exit(0 if all(error < 1e-4 for error in errors.values()) else 1)
