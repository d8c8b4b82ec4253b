"""Text and sound, whose order is meant to matter: padded batches, and documents packed into one row."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from atlas.probe.verdict import change

Example = dict[str, Tensor]
"""One example without padding: a tensor for each argument of the model, whose first axis is time."""

LEAST_RESPONSE = 1e-4
"""Positions must affect each other by this much, or else a fault could not show."""


@dataclass(frozen=True)
class Padded:
    """Sequences of different lengths in one batch.

    Attributes:
        examples: The sequences, without padding.
        others: Different sequences with the same lengths.
        fills: The value with which each argument is padded. An argument that is not named has one fixed length.
        left: The arguments that are padded on the left.
        output_left: Whether the output's padded positions are on the left.
        more: The numbers of further padded positions to try.
    """

    examples: list[Example]
    others: list[Example]
    fills: dict[str, float]
    left: tuple[str, ...] = ()
    output_left: bool = False
    more: tuple[int, ...] = (1, 4, 9)

    def inputs(self) -> dict[str, Tensor]:
        return self._batch(self.examples, like=self.examples)

    def measure(self, model: Any, dtype: torch.dtype) -> dict[str, float]:
        def call(examples: list[Example], like: list[Example], more: int = 0, noise: bool = False) -> Any:
            batch = self._batch(examples, like, more, noise)
            return model(**{name: x.to(dtype) if x.is_floating_point() else x for name, x in batch.items()})

        def real(output: Any, row: int, example: int) -> Tensor:
            """The part of a row that the example also has when it is alone and has no padding."""
            scores, length = _scores(output)[row], len(_scores(unpadded[example])[0])
            return scores[-length:] if self.output_left else scores[:length]

        examples, count = self.examples, len(self.examples)
        unpadded = [call([example], like=[example]) for example in examples]
        together = call(examples, like=examples)
        backward = call(examples[::-1], like=examples)
        source, given = next(iter(examples[0].items()))
        other_start = torch.cat([self.others[0][source][: len(given) // 2], given[len(given) // 2 :]])
        altered = call([examples[0] | {source: other_start}], like=examples[:1])
        if change([_scores(unpadded[0])[0, -1]], [_scores(altered)[0, -1]]) < LEAST_RESPONSE:
            raise ValueError(f"the last output hardly depends on the start of {source}, so a pass would mean nothing")

        padding, batch = [], []
        for i, example in enumerate(examples):
            # The example is alone in both calls, so only its padding differs.
            padded = [call([example], examples, more) for more in (0, *self.more)]
            if "attention_mask" in example:  # Under a mask, a sound may hold anything.
                padded.append(call([example], examples, self.more[0], noise=True))
            for output in padded:
                padding.append(
                    change(
                        [real(unpadded[i], 0, i), *_summaries(unpadded[i])], [real(output, 0, i), *_summaries(output)]
                    )
                )
            # The example has the same padding in both calls, so only its company or its place differs.
            among_others = call([*self.others[:i], example, *self.others[i + 1 :]], like=examples)
            for output, row in ((together, i), (among_others, i), (backward, count - 1 - i)):
                batch.append(change([real(padded[0], 0, i)], [real(output, row, i)]))

        again = call(examples, like=examples)
        random = change([real(together, i, i) for i in range(count)], [real(again, i, i) for i in range(count)])
        return {"random": random, "batch": max(batch)} | ({"padding": max(padding)} if self.fills else {})

    def _batch(
        self, examples: list[Example], like: list[Example], more: int = 0, noise: bool = False
    ) -> dict[str, Tensor]:
        """Pad the examples to the longest of `like`, and then by `more`. With `noise`, pad sounds with that."""

        def padded(name: str, x: Tensor) -> Tensor:
            if name not in self.fills:
                return x
            missing = max(len(example[name]) for example in like) + more - len(x)
            padding = x.new_full((missing, *x.shape[1:]), self.fills[name])
            if noise and x.is_floating_point():
                padding = torch.randn(padding.shape, generator=torch.Generator().manual_seed(0))
            return torch.cat([padding, x] if name in self.left else [x, padding])

        return {name: torch.stack([padded(name, example[name]) for example in examples]) for name in examples[0]}


@dataclass(frozen=True)
class Packed:
    """Documents in one row, whose positions restart at 0 for each document.

    Attributes:
        documents: The tokens of each document.
        others: Different documents with the same lengths.
        options: Further arguments of the model.
    """

    documents: list[Tensor]
    others: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)

    def inputs(self) -> dict[str, Any]:
        return self._row(self.documents)

    def measure(self, model: Any, dtype: torch.dtype) -> dict[str, float]:
        def call(documents: list[Tensor]) -> list[Tensor]:
            scores = _scores(model(**self._row(documents)))[0]
            return list(scores.split([len(document) for document in documents]))

        together = call(self.documents)
        alone = [call([document])[0] for document in self.documents]
        backward = call(self.documents[::-1])[::-1]
        among_others = [
            call([*self.others[:i], document, *self.others[i + 1 :]])[i] for i, document in enumerate(self.documents)
        ]
        return {
            "random": change(together, call(self.documents)),
            "batch": max(change(together, outputs) for outputs in (alone, backward, among_others)),
        }

    def _row(self, documents: list[Tensor]) -> dict[str, Any]:
        positions = torch.cat([torch.arange(len(document)) for document in documents])
        return {"input_ids": torch.cat(documents)[None], "position_ids": positions[None], **self.options}


def _scores(output: Any) -> Tensor:
    """The main output: the first one after the loss. Its axes are the examples and then, if it has one, the time."""
    return output["logits"] if "logits" in output else next(output[name] for name in output if name != "loss")


def _summaries(output: Any) -> list[Tensor]:
    """The outputs that have no axis of time: the loss, a pooled vector, and the last state of a recurrent model."""
    return [output[name] for name in ("loss", "pooler_output") if name in output] + list(output.get("state") or ())
