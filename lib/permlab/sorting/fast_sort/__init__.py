"""Sorting the columns of a tensor several times as fast as `torch.sort` does on a CPU."""
