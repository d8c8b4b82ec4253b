"""Each window of the dashboard is a thread, and torch keeps some state for the whole process."""

import threading
from concurrent.futures import ThreadPoolExecutor

import torch

from permlab._core import borrowed_generators
from permlab._core.kernels import plain_kernels


def overlapped(first, second, work):
    """Enter `second` while another thread is inside `first`, if it lets us, and leave it last."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def early():
        with first:
            first_in.set()
            second_in.wait(0.2)
            result = work()
        first_out.set()
        return result

    def late():
        first_in.wait()
        with second:
            second_in.set()
            first_out.wait(5)
            return work()

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda task: task(), (early, late)))


def test_two_threads_draw_the_weights_of_their_own_seeds():
    before, drawn = (
        torch.get_rng_state(),
        overlapped(borrowed_generators(1), borrowed_generators(2), lambda: torch.rand(3)),
    )
    for seed, numbers in enumerate(drawn, 1):
        assert torch.equal(numbers, torch.rand(3, generator=torch.Generator().manual_seed(seed)))
    assert torch.equal(before, torch.get_rng_state())


def test_two_threads_both_get_plain_kernels_and_give_the_fused_ones_back():
    def fused():
        return torch.backends.cudnn.enabled, torch.backends.cuda.flash_sdp_enabled()

    assert (
        overlapped(plain_kernels(torch.device("cpu")), plain_kernels(torch.device("cpu")), fused)
        == [(False, False)] * 2
    )
    assert fused() == (True, True)
