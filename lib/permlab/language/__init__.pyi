from .chat import ChatModel as ChatModel
from .loading import require_transformers as require_transformers
from .prompts import (
    SCORINGS as SCORINGS,
    TEMPLATE as TEMPLATE,
    position_names as position_names,
    prompt as prompt,
)
from .questions import Questions as Questions, read_questions as read_questions
from .reader import ParallelReader as ParallelReader
from .recorded import (
    RECORDED_DECODER as RECORDED_DECODER,
    RECORDED_MODELS as RECORDED_MODELS,
    recorded_effect as recorded_effect,
    recorded_retrieval as recorded_retrieval,
)
from .references import naming_letters as naming_letters, refers_to_others as refers_to_others
from .scorer import OptionScorer as OptionScorer
