"""The module from which this folder was made, by `sculler import net.py:make . --img-size 8 --pretrained`.

Run as a script, it prints the logits.json of two flat pictures, which are red and grey.
"""

import json

import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.norm, self.qkv, self.mix, self.again = (
            nn.LayerNorm(8),
            nn.Linear(8, 24),
            nn.Linear(8, 8),
            nn.Linear(8, 8),
        )
        self.again.weight = self.mix.weight
        self.head = nn.Linear(8, 3)
        self.register_buffer("order", torch.randperm(16))

    def forward(self, x):
        x = self.stem(x).flatten(2).transpose(1, 2)[:, self.order] + torch.arange(128).reshape(16, 8).sin()
        q, k, v = self.qkv(self.norm(x)).reshape(len(x), 16, 3, 2, 4).permute(2, 0, 3, 1, 4)
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        x = x + F.dropout(self.again(F.gelu(x)), 0.1, self.training)
        return self.head(x.mean(1))


def make():
    torch.manual_seed(0)
    return Net()


if __name__ == "__main__":
    colours = torch.tensor([[255, 0, 0], [100, 100, 100]]) / 255
    colours = (colours - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    print(json.dumps(make().eval()(colours[..., None, None].expand(2, 3, 8, 8)).tolist()))
