"""Ask the recorded models the questions of data/prompts in every order, and keep their replies: `make recorded`."""

from dataclasses import replace

from permlab import OptionScorer, bundled, order_effect, read_questions
from permlab._core import describe_device, home
from permlab.language.recorded import RECORDED_MODELS, recorded_file


def main() -> None:
    questions = read_questions(bundled("data") / "prompts" / "questions.csv")
    for model in RECORDED_MODELS:
        scorer = OptionScorer(model, device="cpu")
        effect = order_effect(
            scorer.batch,
            questions.lists,
            contexts=questions.contexts,
            answers=questions.answers,
            returns="scores",
            batch_size=24,
            cache=home() / "replies" / "recorded.jsonl",
        )
        note = f"Recorded on {describe_device(scorer.device)}. The right answers are model-labelled."
        # The record shows what the run cost in all, whichever of its calls an earlier attempt had paid for.
        replace(effect, note=note, calls=effect.calls + effect.cached).save(recorded_file(model))
        print(effect, flush=True)


if __name__ == "__main__":
    main()
