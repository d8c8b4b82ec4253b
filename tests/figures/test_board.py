import pytest
import torch

from permlab import lipschitz, universality
from permlab.figures.board import REACH, arranged, board_data
from support import brute_distance, brute_ratio, fan, randn


def test_a_long_column_does_not_shrink_the_board():
    pair, key = randn(2, 3, 2).clamp(-1, 1), torch.tensor([[1.0, 0, 1, 37], [0, 1, 1, 101]])
    assert board_data(pair, key)["reach"] == REACH < board_data(10 * pair, key)["reach"]


def test_common_points_are_spread_out_and_keep_the_ratio():
    key = torch.tensor([[1.0, 0, 1], [0, 1, 1]]).double()
    x, y = arranged(torch.stack(universality(key, 7).collision), key)
    assert torch.pdist(x).min() > 0.1 * REACH
    assert brute_ratio(x, y, key) < 1e-12 < 0.5 < brute_distance(x, y)

    key, found = torch.tensor(fan(5), dtype=torch.float64), lipschitz(fan(5), 2)
    pair = torch.cat([torch.stack(found.witness), torch.full((2, 3, 2), 100.0)], 1)
    x, y = arranged(pair, key)
    assert torch.pdist(x).min() > 0.1 * REACH
    assert brute_ratio(x, y, key) == pytest.approx(found.lower_witnessed)
