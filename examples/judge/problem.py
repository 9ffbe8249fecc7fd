"""A problem in KernelBench's form: scale each row to unit root mean square, then apply a gain."""

import torch


class Model(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(features))

    def forward(self, x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * self.gain


batch_size = 2048
features = 8192


def get_inputs():
    return [torch.rand(batch_size, features)]


def get_init_inputs():
    return [features]
