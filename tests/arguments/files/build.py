import torch

DENSITY = 0.4


def sparse_matrix(M, N, dtype, generator):
    present = torch.rand(M, N, generator=generator) < DENSITY
    present[0, 0] = True
    starts = torch.nn.functional.pad(present.sum(1).cumsum(0), (1, 0))
    columns = present.nonzero()[:, 1].contiguous()
    entries = torch.randn(len(columns), generator=generator).to(dtype)
    return {"starts": starts, "columns": columns, "entries": entries}
