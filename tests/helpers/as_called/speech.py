"""Speech: frames whose order matters, with lengths or masks."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import permlab

from .pair import Pair, Part, masked_mean, prefix_mask


def frames(lengths=(16, 9, 12), features=5):
    mask = prefix_mask(lengths)
    return torch.randn(*mask.shape, features) * mask[..., None], torch.tensor(lengths)


class Subsampling(Pair):
    """A Conformer's front end halves the frames. The faulty twin lets its convolution read a padded frame."""

    layer = "halve"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift, self.halve = nn.Linear(5, 6), nn.Conv1d(6, 6, 3, stride=2, padding=1)

    def forward(self, x, lengths):
        h = self.lift(x)
        if not self.faulty:
            h = h * prefix_mask(lengths, x.shape[1])[..., None]
        return self.halve(h.mT).mT, (lengths + 1) // 2

    inputs = staticmethod(frames)

    @staticmethod
    def arguments():
        axes, returns = ("b t _", permlab.Lengths("b", of="t")), ("b u _", permlab.Lengths("b", of="u"))
        return {"axes": axes, "returns": returns, "ordered": True}

    def gap(self, x, lengths):
        return self(x, lengths)[0][1, :5] - self(x[1:2, :9], lengths[1:2])[0][0]


class WaveformGroupNorm(Pair):
    """wav2vec 2.0 base normalizes each channel over all samples, with the padded ones. The large model does not."""

    layer = "norm"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.filters = nn.Conv1d(1, 4, 10, stride=5)
        self.norm = nn.GroupNorm(4, 4) if faulty else nn.LayerNorm(4)

    def forward(self, input_values, attention_mask):
        h = self.filters(input_values[:, None])
        h = self.norm(h).mT if self.faulty else self.norm(h.mT)
        return masked_mean(h.relu(), prefix_mask((attention_mask.sum(1) - 10) // 5 + 1, h.shape[1]))

    @staticmethod
    def inputs():
        mask = prefix_mask((200, 120, 160))
        return {"input_values": torch.randn(3, 200) * mask, "attention_mask": mask.int()}

    @staticmethod
    def arguments():
        return {"ordered": True}

    def gap(self, values, mask):
        return self(values, mask)[1] - self(values[1:2, :120], mask[1:2, :120])[0]


class UnpackedLSTM(Pair):
    """Time comes first. Without packing, the backward direction of an LSTM starts in the padding."""

    layer = "lstm"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lstm, self.head = nn.LSTM(5, 4, bidirectional=True), nn.Linear(8, 7)

    def forward(self, x, lengths):
        if self.faulty:
            return self.head(self.lstm(x)[0])
        packed = self.lstm(pack_padded_sequence(x, lengths, enforce_sorted=False))[0]
        return self.head(pad_packed_sequence(packed)[0])

    @staticmethod
    def inputs():
        x, lengths = frames()
        return x.transpose(0, 1), lengths

    @staticmethod
    def arguments():
        return {"axes": ("t b _", permlab.Lengths("b", of="t")), "ordered": "t"}

    def gap(self, x, lengths):
        return self(x, lengths)[:9, 1] - self(x[:9, 1:2], lengths[1:2])[:, 0]


class SqueezeExcitation(Pair):
    """ECAPA-TDNN, channels first and with no axes given. The gate is computed from a mean over the padded length."""

    layer = "squeeze"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift, self.gate = nn.Conv1d(5, 6, 1), nn.Linear(6, 6)
        self.squeeze = Part((lambda h, mask: h.mean(2)) if faulty else (lambda h, mask: masked_mean(h.mT, mask)))

    def forward(self, x, lengths):
        mask, h = prefix_mask(lengths, x.shape[2]), self.lift(x).tanh()
        return masked_mean(h.mT, mask) * self.gate(self.squeeze(h, mask)).sigmoid()

    @staticmethod
    def inputs():
        x, lengths = frames()
        return x.mT, lengths

    @staticmethod
    def arguments():
        return {"ordered": True}

    def gap(self, x, lengths):
        return self(x, lengths)[1] - self(x[1:2, :, :9], lengths[1:2])[0]


class DecibelFloor(Pair):
    """A log spectrogram is clipped below its peak. The faulty twin takes the peak of the whole batch."""

    kinds, layer = ("batch",), "clip"

    def __init__(self, faulty):
        super().__init__(faulty)
        peak_axes = (0, 1, 2) if faulty else (1, 2)
        self.clip = Part(lambda x: torch.maximum(x, x.amax(peak_axes, keepdim=True) - 2))
        self.convolution = nn.Conv1d(6, 4, 3, padding=1)

    def forward(self, spectrogram):
        return self.convolution(self.clip(spectrogram))

    @staticmethod
    def inputs():
        return torch.randn(3, 6, 20) * torch.tensor([1.0, 0.5, 2.0])[:, None, None]

    @staticmethod
    def arguments():
        return {"axes": "b _ t", "ordered": "t"}

    def gap(self, x):
        return self(x)[1] - self(x[1:2])[0]


class ConnectionistLoss(Pair):
    """The CTC loss is told that every utterance fills the padded length."""

    def __init__(self, faulty):
        super().__init__(faulty)
        self.head, self.loss = nn.Linear(5, 6), nn.CTCLoss(zero_infinity=True)

    def forward(self, x, lengths, text, text_lengths):
        if self.faulty:
            lengths = torch.full_like(lengths, x.shape[1])
        return self.loss(self.head(x).log_softmax(-1).transpose(0, 1), text, lengths, text_lengths)

    @staticmethod
    def inputs():
        return *frames(), torch.randint(1, 6, (3, 4)) * prefix_mask((4, 2, 3)), torch.tensor([4, 2, 3])

    @staticmethod
    def arguments():
        axes = ("b t _", permlab.Lengths("b", of="t"), "b s", permlab.Lengths("b", of="s"))
        return {"axes": axes, "returns": "", "ordered": "t s", "training": True}

    def gap(self, x, *rest):
        return self(x, *rest) - self(nn.functional.pad(x, (0, 0, 0, 3)), *rest)
