import torch

TWINS = {
    "+": torch.add,
    "where": torch.where,
    "exp": torch.exp,
}
