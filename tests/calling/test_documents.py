"""Each document of a packed row is an example."""

import pytest
import torch

from permlab import audit
from permlab.calling import read_inputs
from support import refused


def markers(sizes):
    """Each way to mark documents of these sizes, written out with lists."""
    ids = [index for index, size in enumerate(sizes) for _ in range(size)]
    return {
        "position_ids": torch.tensor([[place for size in sizes for place in range(size)]]),
        "document_ids": torch.tensor([ids]),
        "seq_idx": torch.tensor([ids], dtype=torch.int32),
        "segment_ids": torch.tensor([ids]) + 1,
        "attention_mask": torch.tensor([ids]) + 1,
        "cu_seq_lens_q": torch.tensor([sum(sizes[:count]) for count in range(len(sizes) + 1)], dtype=torch.int32),
        "input_pos": torch.tensor([[place for size in sizes for place in range(size)]]),
        "segmentation": torch.tensor([ids]) + 1,
        "seq_lens": torch.tensor(sizes),
        "max_length_q": max(sizes),
    }


TOKENS = torch.arange(10, 23)[None]


@pytest.mark.parametrize("keys", [[key] for key in list(markers([1]))[:-1]] + [list(markers([1]))], ids="+".join)
def test_the_markers_stay_valid_when_documents_are_moved_and_shortened(keys):
    inputs = {"input_ids": TOKENS} | {key: markers([4, 6, 3])[key] for key in keys}
    structure = read_inputs(inputs)
    first, second, third = structure.examples
    expected = {"input_ids": torch.tensor([[20, 21, 22, 14, 15]])} | {key: markers([3, 2])[key] for key in keys}
    torch.testing.assert_close(structure.join((third, second.first("t", 2))), expected)
    torch.testing.assert_close(structure.join((first, second, third)), inputs)
    assert read_inputs(inputs, structure.declared, "t").description == "3 documents of 3 to 6 elements"


def test_positions_that_stand_still_in_padding_and_token_types_mark_no_documents():
    mask = (torch.arange(6) >= torch.tensor([[0], [3]])).long()
    inputs = {"input_ids": torch.randint(1, 50, (2, 6)) * mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
    for more in ({}, {"attention_mask": mask}, {"segment_ids": (torch.arange(6) > 3).long().expand(2, 6)}):
        assert not read_inputs(inputs | more).packed


def test_sets_are_packed_too_but_the_ids_of_candidates_mark_nothing():
    x = torch.randn(1, 5, 2)
    assert read_inputs({"x": x, "document_ids": torch.tensor([[0, 0, 0, 1, 1]])}).packed
    assert not read_inputs({"x": x, "document_ids": torch.tensor([[7, 2, 9, 4, 5]])}).packed


def test_of_several_padded_rows_one_is_taken_apart_and_the_whole_rows_are_another_reading():
    ids = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 1, 2, 2, 2, 0]])
    structure = read_inputs({"input_ids": torch.randint(1, 50, (2, 6)), "segment_ids": ids})
    assert [each.size("t") for each in structure.examples] == [2, 3]
    assert [each.size("t") for each in structure.alternatives[0].read().examples] == [6, 5]


def test_documents_that_cannot_be_taken_apart_never_pass_in_silence():
    inputs = {"input_ids": TOKENS[:, :7], "position_ids": torch.tensor([[0, 1, 2, 3, 2, 3, 4]])}
    with refused("several documents, which cannot be taken apart"):
        read_inputs(inputs)
    assert "No leak between documents" in read_inputs(inputs, dict.fromkeys(inputs, "b t"), True).warnings[0]


def test_a_leak_across_offsets_is_a_fault_of_the_batch():
    def running_sums(x, cu_seqlens):
        return torch.cat([part.cumsum(0) for part in x.split(cu_seqlens.diff().tolist())])

    inputs, options = (torch.randn(13, 2, 3), torch.tensor([0, 4, 10, 13])), {"ordered": True}
    assert audit(running_sums, inputs, **options).passed
    assert audit(lambda x, cu_seqlens: x.cumsum(0), inputs, **options).verdict == "1 finding (batch)"


@pytest.mark.slow
@pytest.mark.parametrize("leaks", [True, False])
def test_a_real_llama_on_a_flattened_batch(leaks):
    from transformers import DataCollatorWithFlattening, LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    llama = LlamaForCausalLM(LlamaConfig(vocab_size=50, use_cache=False, **sizes)).eval()
    collate = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)
    batch = collate([{"input_ids": torch.randint(3, 50, (size,)).tolist()} for size in (4, 6, 3)])
    if leaks:  # With a mask, transformers does not look for documents.
        batch["attention_mask"] = torch.ones(1, 13, dtype=torch.long)
    change = llama(**batch).logits[0, 4:10] - llama(batch["input_ids"][:, 4:10]).logits[0]
    assert (change.abs().max() > 1e-4) == leaks
    assert audit(llama, batch, max_calls=100).verdict.startswith("1 finding (batch)" if leaks else "passed")


@pytest.mark.parametrize(
    ("key", "ids"), [("segment_ids", [0, 0, 1, 1]), ("segment_ids", [0, 1, 1, 2]), ("word_ids", [0, 1, 1, 2])]
)
def test_ids_that_may_mean_something_else_are_data_with_a_warning(key, ids):
    structure = read_inputs({"input_ids": TOKENS[:, :8].view(2, 4), key: torch.tensor([ids, ids])})
    assert not structure.packed and f"{key} was read as data" in structure.warnings[0]
