from .prompts import LETTERS as LETTERS, prompt as prompt, refers_to_others as refers_to_others
from .questions import Questions as Questions, read_questions as read_questions
from .scorer import OptionScorer as OptionScorer
