"""The steps of `read_questions`. docs/questions.md is the guide.

The records of a file become `columns`. Their names give the `layout`, which says where the question, the passage, the
`options` and the `answers` are.
"""
