"""Sorting the columns of a tensor several times as fast as `torch.sort` does on a CPU.

Floats become integers. Columns of up to 8 rows go through a sorting network, and longer ones through NumPy's vectorised
sort. Just above 512 rows, a column is too long for the processor's registers, and needs two or three passes.

Where a derivative is needed, each integer holds a rounded value and the number of its row. Rounding puts a few
neighbouring values in the wrong order, and those are corrected afterward. On sets of a few elements, recording the rows
costs several times as much as the sort.
"""
