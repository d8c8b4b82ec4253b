"""A repair to suggest, from a finding's kind and the layer at fault."""

import re

_GENERAL = {
    "order": "remove what ties this code to positions, such as a positional encoding, a flattening, a recurrence or a "
    "slice; if it must stay, permlab.repair averages over orders, fixes a canonical one, or fine-tunes",
    "edge-order": "aggregate messages with a sum, mean, maximum or attention, or sort each node's messages by value",
    "ties": "break ties by the remaining features, as a lexicographic sort does, or keep or average all tied elements",
    "padding": "apply the mask here: fill padded scores with -inf before a softmax or a maximum, and divide sums and "
    "statistics by mask.sum(), not by the padded length",
    "batch": "check which axis this code takes for the batch, and that it uses no statistic, length or reshape that "
    "spans several examples",
    "random": "switch sampling off in evaluation, as with F.dropout(x, p, training=self.training), give solvers a "
    "fixed start, and keep no state from call to call",
}
_BY_LAYER = [
    (
        "order",
        "BatchNorm|InstanceNorm",
        "it treats positions as channels; transpose so that it normalises the features",
    ),
    (
        "order",
        "Embeddings",
        "it adds positions to the tokens; zero the position table, or give all tokens one position",
    ),
    ("order", "LSTM|GRU|RNN", "a recurrence reads in sequence; pool with a sum or attention, or use permlab.repair"),
    ("order", r"^Conv\dd", "a kernel wider than 1 mixes neighbours in the list; use a kernel of 1"),
    ("batch", "Attention|Transformer", "if the input is (batch, n, d), build this layer with batch_first=True"),
    ("batch", "BatchNorm", "it uses the batch's own statistics; keep running statistics, or use LayerNorm"),
    ("batch", "LSTM|GRU|RNN", "check batch_first, and read the state at each example's own last element"),
    ("padding", "MultiheadAttention", "pass key_padding_mask=~mask, or src_key_padding_mask=~mask to the encoder"),
    ("padding", "Norm", "its statistics include padded rows; compute them over the real rows only"),
]
STALE = "it keeps a cache from an earlier input; switch that off (cached=False), or clear it when the input changes"
SOME_OUTPUTS = (
    ". Only some of the tensors that the model returns change; to audit one, pass lambda *inputs: model(*inputs)[0]"
)
FOLLOWS = "the output has a row for each element, so perhaps you mean output='equivariant'"


def suggest(kind: str, layer_type: str) -> str:
    particular = (text for its_kind, pattern, text in _BY_LAYER if its_kind == kind and re.search(pattern, layer_type))
    return next(particular, _GENERAL[kind])
