"""Language: the output of a tokenizer, padded on either side."""

import torch
from torch import nn

import permlab

from .pair import Pair, Part, masked_mean, prefix_mask

VOCABULARY = 40


def tokens(left=False):
    mask = prefix_mask((9, 4, 6)).long()
    mask = mask.flip(1) if left else mask
    return {"input_ids": torch.randint(1, VOCABULARY, (3, 9)) * mask, "attention_mask": mask}


def encoder_layer():
    return nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)


class SentenceMean(Pair):
    """A sentence embedding takes the mean of all the hidden states of BERT, with those of the padding."""

    layer = "pool"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.words, self.places, self.types = nn.Embedding(VOCABULARY, 8), nn.Embedding(32, 8), nn.Embedding(2, 8)
        self.encoder = encoder_layer()
        self.pool = Part((lambda h, mask: h.mean(1)) if faulty else masked_mean)

    def forward(self, input_ids, token_type_ids, attention_mask):
        h = self.words(input_ids) + self.types(token_type_ids) + self.places(torch.arange(input_ids.shape[1]))
        return self.pool(self.encoder(h, src_key_padding_mask=attention_mask == 0), attention_mask)

    @staticmethod
    def inputs():
        ids, mask = tokens().values()
        return {"input_ids": ids, "token_type_ids": (torch.arange(9) > 2) * mask, "attention_mask": mask}

    @staticmethod
    def arguments():
        return {"ordered": True}

    def gap(self, *inputs):
        return self(*inputs)[1] - self(*(tensor[1:2, :4] for tensor in inputs))[0]


class LastToken(Pair):
    """A reward model reads the position `length - 1`, which is the last token only if the padding is on the right."""

    def __init__(self, faulty):
        super().__init__(faulty)
        self.words, self.encoder, self.reward = nn.Embedding(VOCABULARY, 8), encoder_layer(), nn.Linear(8, 1)

    def forward(self, input_ids, attention_mask):
        h = self.encoder(self.words(input_ids), src_key_padding_mask=attention_mask == 0)
        last = attention_mask.sum(1) - 1 if self.faulty else attention_mask.cumsum(1).argmax(1)
        return self.reward(h[torch.arange(len(h)), last])

    @staticmethod
    def inputs():
        return tokens(left=True)

    @staticmethod
    def arguments():
        return {"ordered": True}

    def gap(self, ids, mask):
        return self(ids, mask)[1] - self(ids[1:2, 5:], mask[1:2, 5:])[0]


class Translation(Pair):
    """Time comes first, and masks mark the padding. The decoder is not given the mask of the source."""

    layer = "decoder.multihead_attn"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.words = nn.Embedding(VOCABULARY, 8)
        self.encoder, self.decoder = nn.TransformerEncoderLayer(8, 2, 16), nn.TransformerDecoderLayer(8, 2, 16)

    def forward(self, source, target, source_padding, target_padding):
        memory = self.encoder(self.words(source), src_key_padding_mask=source_padding)
        future = torch.ones(len(target), len(target), dtype=torch.bool).triu(1)
        masks = {"tgt_mask": future, "tgt_key_padding_mask": target_padding}
        if not self.faulty:
            masks["memory_key_padding_mask"] = source_padding
        return self.decoder(self.words(target), memory, **masks)

    @staticmethod
    def inputs():
        source, target = prefix_mask((7, 3, 5)), prefix_mask((4, 6, 2))
        words = [(torch.randint(1, VOCABULARY, mask.shape) * mask).T for mask in (source, target)]
        return *words, ~source, ~target

    @staticmethod
    def arguments():
        axes = ("s b", "t b", permlab.Mask("b s", real=False), permlab.Mask("b t", real=False))
        return {"axes": axes, "returns": "t b _", "ordered": "s t"}

    def gap(self, source, target, source_padding, target_padding):
        alone = self(source[:3, 1:2], target[:, 1:2], source_padding[1:2, :3], target_padding[1:2])
        return self(source, target, source_padding, target_padding)[:, 1] - alone[:, 0]


class ExpertCapacity(Pair):
    """A mixture of experts drops the tokens past a capacity. The faulty twin counts tokens across the batch."""

    kinds, layer = ("batch",), "admit"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.words, self.router, self.experts = nn.Embedding(VOCABULARY, 8), nn.Linear(8, 2), nn.Linear(8, 16)
        count = (lambda c: c.flatten(0, 1).cumsum(0).view_as(c)) if faulty else (lambda c: c.cumsum(1))
        self.admit = Part(lambda chosen: chosen * (count(chosen) <= 4))

    def forward(self, input_ids, attention_mask):
        h = self.words(input_ids)
        chosen = nn.functional.one_hot(self.router(h).argmax(-1), 2) * attention_mask[..., None]
        return h + (self.experts(h).unflatten(-1, (2, 8)) * self.admit(chosen)[..., None]).sum(2)

    inputs = staticmethod(tokens)

    @staticmethod
    def arguments():
        return {"ordered": True}

    def gap(self, ids, mask):
        return self(ids, mask)[2] - self(ids[2:], mask[2:])[0]


class FloatMaskEncoder(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.faulty, self.attend = faulty, nn.MultiheadAttention(8, 2, batch_first=True)

    def encode(self, h, mask):
        padding = (1 - mask).to(h.dtype) if self.faulty else mask == 0
        return self.attend(h, h, h, key_padding_mask=padding)[0][:, 0]


class FloatMask(Pair):
    """PyTorch adds a float mask to the scores, so ones hide nothing. The encoder is called through `encode`."""

    layer = "encoder"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.words, self.encoder = nn.Embedding(VOCABULARY, 8), FloatMaskEncoder(faulty)

    def forward(self, input_ids, attention_mask):
        return self.encoder.encode(self.words(input_ids), attention_mask)

    inputs = staticmethod(tokens)

    @staticmethod
    def arguments():
        return {"ordered": True}

    def gap(self, ids, mask):
        return self(ids, mask)[1] - self(ids[1:2, :4], mask[1:2, :4])[0]


class NextTokenLoss(Pair):
    """The labels of the padding are -100, as in Hugging Face. The faulty twin divides by the padded length."""

    def __init__(self, faulty):
        super().__init__(faulty)
        self.words, self.gru = nn.Embedding(VOCABULARY, 8), nn.GRU(8, 8, batch_first=True)
        self.dropout, self.head = nn.Dropout(0.1), nn.Linear(8, VOCABULARY)

    def forward(self, input_ids, attention_mask, labels):
        logits = self.head(self.dropout(self.gru(self.words(input_ids))[0]))
        losses = nn.functional.cross_entropy(logits[:, :-1].mT, labels[:, 1:], reduction="none")
        count = losses.numel() if self.faulty else (labels[:, 1:] != -100).sum()
        return {"loss": losses.sum() / count, "logits": logits}

    @staticmethod
    def inputs():
        batch = tokens()
        return {**batch, "labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}

    @staticmethod
    def arguments():
        return {"ordered": True, "training": True}

    def gap(self, *inputs):
        return self(*(t[1:2] for t in inputs))["loss"] - self(*(t[1:2, :4] for t in inputs))["loss"]
