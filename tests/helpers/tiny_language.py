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
