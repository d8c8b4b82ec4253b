"""The public names for options that refer to other options. The rule itself belongs to `order_effect`."""

from permlab.diagnosis.lists import references


def refers_to_others(option: object) -> bool:
    """Whether an option has a meaning only in its own place. By default, `order_effect` does not move such an option.

    >>> [refers_to_others(each) for each in ("None of these.", "Both A and B", "Vitamins A and D", "above the clouds")]
    [True, True, False, False]
    """
    return references.is_reference(option)


refers_to_others.is_the_rule = True  # type: ignore[attr-defined]
"""As `pinned`, it stands for the default rule, which looks at all the options of a question together."""

naming_letters = references.naming_letters
