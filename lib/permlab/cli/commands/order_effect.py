"""`permlab order-effect`."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any

import typer

from permlab import language
from permlab._core import PermlabError, load_function, one_of, plural
from permlab.cli.commands.flags import Device, Json, Seed
from permlab.diagnosis import lists
from permlab.language.prompts import (
    CHAT_TEMPLATE,
    SCORINGS,
    TEMPLATE,
    position_names,
    prompt,
    scorer_name,
    scorer_settings,
)
from permlab.reports.terminal import print_json


def order_effect(
    questions: Annotated[Path, typer.Argument(help="A CSV, JSON, JSON Lines or Parquet file of questions.")],
    model: Annotated[str | None, typer.Option(metavar="NAME", help="A Hugging Face model, or its folder.")] = None,
    scoring: Annotated[
        str | None, typer.Option(help="How --model scores an option: letter (the default), cloze or parallel.")
    ] = None,
    chat: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A chat model. Its key is OPENAI_API_KEY, or CHAT_API_KEY with --url."),
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="The address of that server, up to /v1. By default, the openai package's.")
    ] = None,
    function: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="Your own. It is called with options and question.")
    ] = None,
    returns: Annotated[
        str | None, typer.Option(help="What your function gives: choice (the default), scores, ranking or value.")
    ] = None,
    orders: Annotated[str, typer.Option(help="auto, all, cyclic, or a number to sample.")] = "auto",
    repeats: Annotated[int, typer.Option(help="How often each order is asked. 2 measures the noise.")] = 1,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="Your function has no noise, so no call is repeated to test that.")
    ] = False,
    max_calls: Annotated[int | None, typer.Option(help="The most calls to use, spread over the questions.")] = None,
    cache: Annotated[Path | None, typer.Option(help="A file that keeps every reply, for a later run to use.")] = None,
    same_as: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="If an edit changes no reply, pass earlier, or a version in the cache."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say how many calls would be made.")] = False,
    first: Annotated[int | None, typer.Option(min=1, help="Use only so many questions.")] = None,
    options: Annotated[int | None, typer.Option(help="Use only the questions that have so many options.")] = None,
    pin: Annotated[
        list[int] | None,
        typer.Option(
            help="A position whose option stays, from 0; -1 is the last. By default, 'all of the above' stays."
        ),
    ] = None,
    move_all: Annotated[
        bool, typer.Option("--move-all", help="Move every option, even 'all of the above' and 'both A and B'.")
    ] = False,
    question_column: Annotated[str | None, typer.Option(help="The file's column, or field, of the question.")] = None,
    passage_column: Annotated[
        list[str] | None,
        typer.Option(help="That of a text before the question; you may repeat it. With '', there is none."),
    ] = None,
    option_column: Annotated[
        list[str] | None, typer.Option(help="That of an option; repeat it. Or one that holds lists of options.")
    ] = None,
    answer_column: Annotated[str | None, typer.Option(help="That of the right answer. With '', there is none.")] = None,
    answers_as: Annotated[
        str | None, typer.Option(help="How the file writes its answers: text, letter, from-0 or from-1.")
    ] = None,
    template: Annotated[
        str | None, typer.Option(help="The model's prompt, with {question}, {options} and \\n for a new line.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(help="How many lists go into one call of the function.")] = None,
    threads: Annotated[int, typer.Option(help="How many calls run side by side.")] = 1,
    save: Annotated[list[Path] | None, typer.Option(help="Save the result as .html or .json. Repeat it.")] = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure how a language model's answers, or your own function's, depend on the order of the options."""
    if [model, chat, function].count(None) != 2:
        raise PermlabError("name one thing to ask: either --model NAME or --function FILE.py:FUNCTION, or --chat NAME")
    if chat is None and url is not None:
        raise PermlabError("--url is the address of a chat server; name its model with --chat")
    if chat is not None and returns not in (None, "choice"):
        raise PermlabError("a chat model always gives a choice; leave out --returns")
    if model is not None and returns not in (None, "scores"):
        raise PermlabError("a model always gives scores; leave out --returns")
    if function is not None and template is not None:
        raise PermlabError("your function writes its own prompt; leave out --template")
    if model is None and scoring is not None:
        raise PermlabError("only --model has several ways to score an option; leave out --scoring")
    if pin and move_all:
        raise PermlabError("--pin keeps an option in place, and --move-all keeps none; leave out one of them")
    if chat is not None and batch_size is not None:
        raise PermlabError("a chat model takes one list a call; pass --threads in the place of --batch-size")
    for file in save or ():
        lists.check_destination(file, cache)
    read = language.read_questions(
        questions,
        question_column=question_column,
        passage_column=passage_column,
        option_columns=option_column,
        answer_column=answer_column,
        answers_as=answers_as,
    ).first(first, options=options)
    kind = "scores" if model is not None else (returns or "choice").lower()
    settings: dict[str, Any] = {
        "contexts": read.contexts,
        "answers": read.answer_texts if kind == "value" else read.answers,
        "returns": kind,
        "orders": int(orders) if orders.isdecimal() else orders,
        "repeats": repeats,
        "max_calls": max_calls,
        "cache": cache,
        "same_as": same_as,
        "pinned": () if move_all else pin or None,
        "deterministic": deterministic or None,
        "batch_size": batch_size,
        "threads": threads,
        "seed": seed,
    }
    usual = TEMPLATE if chat is None else CHAT_TEMPLATE
    layout = usual if template is None else template.replace("\\n", "\n")
    scoring = one_of("scoring", scoring or "letter", SCORINGS)
    ask: Callable[..., Any]
    if function is not None:
        own = load_function(function, "takes the options and the question")
        ask, settings["name"] = own.call, own.title
    elif chat is not None:
        ask = language.ChatModel(chat, url, template=layout)
    else:
        ask, settings["name"] = _Model(str(model), layout, scoring), scorer_name(model, layout, scoring)

    calls = lists.order_effect(ask, read.lists, dry_run=True, **settings)
    plan = f"{plural(calls, 'call')} to make, for {plural(len(read.lists), 'question')}."
    if calls and not (deterministic or model is not None or repeats > 1):
        plan = f"At most {plan}"  # A few are made only if noise could explain the flips.
    print(_first_question(read, layout if function is None else None, scoring), file=sys.stderr)
    if dry_run:
        return print_json({"calls": calls, "questions": len(read.lists)}) if as_json else print(plan)
    print(plan, file=sys.stderr)
    with redirect_stdout(sys.stderr):
        if isinstance(ask, _Model) and calls:
            ask.load(device)
        effect = lists.order_effect(ask, read.lists, **settings)
    for file in save or ():
        print(f"Saved {effect.save(file)}", file=sys.stderr)
    print(effect.to_json() if as_json else effect)
    if not any(record.usable for record in effect.records):
        raise PermlabError("no call gave a usable answer; the report names the first failure")
    return None


def _first_question(read: "language.Questions", template: str | None, scoring: str) -> str:
    """How the file was read, for the user to check. A user's function has no template, since it writes its prompt."""
    options, answer = read.lists[0], read.answers[0]
    heading = "The first prompt:" if template else "The first question and options that your function gets:"
    lines = [
        read.reading,
        heading,
        indent(prompt(options, read.contexts[0], template or "{question}\n{options}", scoring), "  "),
    ]
    if answer is not None:
        lines.append(f"Its right answer: {position_names(len(options))[answer]}. {options[answer]}")
    if all(each is None for each in read.answers):
        lines.append(
            "No right answer was read, so there will be no accuracy. If the file has them, use --answer-column."
        )
    elif lacking := read.answers.count(None):
        lines.append(f"The file gives no right answer for {plural(lacking, 'question')}.")
    return "\n".join(lines).replace("\x1b", "\\x1b") + "\n"  # A terminal would obey the file's escape codes.


@dataclass
class _Model:
    """A model that is known by its files. If the cache answers all calls, it is never loaded."""

    model: str
    template: str
    scoring: str
    scorer: Any = None
    batch_size: int = 1
    deterministic: bool = True

    def load(self, device: str) -> None:
        self.scorer = language.OptionScorer(self.model, scoring=self.scoring, template=self.template, device=device)
        self.batch_size = self.scorer.batch_size

    needs_versions = True

    def fingerprint_parts(self, with_weights: bool = True) -> tuple[str, ...]:
        """The same as those of an `OptionScorer`, so the command and Python can share a cache."""
        from permlab.language.model_files import files_checksum  # It imports NumPy, which --help does not need.

        return *scorer_settings(self.template, self.scoring), files_checksum(self.model)

    def __call__(self, options: list[str], question: str) -> Any:
        return self.batch([options], [question])[0]

    def batch(self, lists: list[list[str]], questions: list[str]) -> list[Any]:
        if self.scorer is None:
            raise PermlabError("the cache or the model changed during the run; run the command again")
        return self.scorer.batch(lists, questions)
