"""Language models with random weights and a vocabulary of a few words, so that tests download nothing."""

WORDS = ["<pad>", "</s>", "<unk>", *"ABCD.:?", "Answer", "Which", "red", "green", "blue", "user", "reply"]
CHAT = (
    "{% for message in messages %}user {{ message.content }}{% endfor %}{% if add_generation_prompt %} reply{% endif %}"
)


def save_tiny_model(folder, kind):
    """`kind` is `t5`, `decoder`, `chat` or `masked`. Returns the network and its tokenizer."""
    import tokenizers
    import transformers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="<unk>")
    tokenizer.chat_template = CHAT if kind == "chat" else None
    sizes = {"vocab_size": len(WORDS), "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind == "t5":
        network = transformers.T5ForConditionalGeneration(
            transformers.T5Config(
                vocab_size=len(WORDS), d_model=16, d_kv=8, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=0
            )
        )
    elif kind == "masked":
        network = transformers.BertForMaskedLM(transformers.BertConfig(**sizes, intermediate_size=8))
    else:
        config = transformers.GPT2Config(**sizes, n_positions=40, initializer_range=0.5, bos_token_id=1, eos_token_id=1)
        network = transformers.GPT2LMHeadModel(config)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return network.eval(), tokenizer


def word_tokenizer(size=64):
    """Each of `w16` to `w63` is a token, and so is a line break."""
    import tokenizers
    import transformers

    known = ["<pad>", "</s>", "<unk>", *"ABCD.:?-\n", "Answer"]
    vocabulary = {word: i for i, word in enumerate(known)} | {f"w{i}": i for i in range(len(known), size)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"\w+|[^\w ]"), "removed", invert=True)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="<unk>")


def words(count, seed):
    import random

    return " ".join(f"w{number}" for number in random.Random(seed).choices(range(16, 64), k=count))


def tiny_network(architecture="llama", **settings):
    """A decoder of any architecture, as the atlas shrinks it."""
    import torch
    import transformers
    from atlas.builders.shrinking import tiny_model
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    torch.manual_seed(0)
    return tiny_model(architecture, getattr(transformers, MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[architecture]), **settings)


def loaded(kind, network, tokenizer=None, **options):
    """An `OptionScorer` or a `ParallelReader` around a network that is in memory."""
    from unittest.mock import patch

    with patch("permlab.language.loading._load", return_value=(tokenizer or word_tokenizer(), network)):
        return kind("tiny", device="cpu", **options)


def passes_of(network):
    """A list that gets the shape of the tokens of each later pass."""
    shapes = []
    network.register_forward_pre_hook(lambda _, __, named: shapes.append(named["input_ids"].shape), with_kwargs=True)
    return shapes
