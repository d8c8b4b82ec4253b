"""The atlas: the audit and a direct probe judge tiny copies of other libraries' models. docs/atlas.md has the method.

`builders` makes the models and their inputs, `probe` judges them without permlab, `rows` puts the two verdicts side by
side, and `publish` writes the table. Run it with `make atlas`.
"""
