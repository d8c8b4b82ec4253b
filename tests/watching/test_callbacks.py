"""The callbacks, with the real trainers of Hugging Face and of Lightning."""

import csv

import pytest
import torch

import permlab
from permlab.runs.store import find_run
from watched_loops import batch, network

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def test_hugging_face_trains_the_same_weights_and_logs_the_figures(tmp_path):
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments

    from permlab.watching.huggingface import WatchCallback

    ids, labels = torch.randint(1, 20, (16, 6)), torch.randint(0, 3, (16,))
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": labels}
    data = [{name: values[row] for name, values in inputs.items()} for row in range(16)]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}

    def run(is_watched):
        logged = []

        class Logger(TrainerCallback):
            def on_log(self, args, state, control, logs, **_):
                logged.append((state.global_step, dict(logs)))

        torch.manual_seed(0)
        model = BertForSequenceClassification(BertConfig(vocab_size=20, num_labels=3, initializer_range=0.5, **sizes))
        arguments = TrainingArguments(
            tmp_path, max_steps=6, per_device_train_batch_size=4, gradient_accumulation_steps=2, logging_steps=1,
            use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True,
        )  # fmt: skip
        trainer = Trainer(model, arguments, train_dataset=data, callbacks=[Logger()])
        if is_watched:
            WatchCallback(trainer, inputs, targets=labels, ordered=False, name="bert", every=2)
        trainer.train()
        return [weight.tolist() for weight in model.parameters()], logged

    (plain, plain_logs), (watched, logs) = run(False), run(True)
    assert watched == plain
    assert [entry for entry in logs if "loss" in entry[1]] == [entry for entry in plain_logs if "loss" in entry[1]]
    stored = find_run("bert").watched
    variances = {step: figures["permlab/orbit_variance"] for step, figures in logs if "permlab/metric" in figures}
    assert variances == {row["step"]: row["orbit_variance"] for row in stored.history[1:]}
    assert (list(variances), stored.state, stored.problems) == ([2, 4, 6], "finished", {})
    changes = stored.pictures[-1].layers
    assert changes["bert.embeddings.word_embeddings"] == 0 < changes["bert.embeddings"]


def test_a_causal_language_model_is_scored_on_the_next_token():
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(vocab_size=7, n_positions=8, n_embd=8, n_layer=1, n_head=1)
    model, ids = GPT2LMHeadModel(config).eval(), torch.randint(7, (8, 6))
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids}
    guesses = model(ids).logits.argmax(2)
    with permlab.watch(model, inputs, targets=ids, ordered=False) as watcher:
        measured = watcher.run.history[0]["metric"]
    assert measured == pytest.approx((guesses[:, :-1] == ids[:, 1:]).double().mean().item())
    assert measured != pytest.approx((guesses == ids).double().mean().item())


def test_lightning_trains_the_same_weights_and_logs_the_figures(tmp_path):
    import lightning
    from lightning.pytorch.loggers import CSVLogger

    from permlab.watching.lightning import WatchCallback

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network()

        def forward(self, x):
            self.log("size", x.abs().mean(), on_step=False, on_epoch=True)
            self.logger.log_metrics({"size": len(x)}, self.global_step)
            return self.network(x)

        def training_step(self, pair):
            return (self(pair[0]) - pair[1]).square().mean() * self.trainer.callback_metrics.get("size", 1)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    def run(*callbacks):
        module, logger = Module(), CSVLogger(tmp_path, flush_logs_every_n_steps=1)
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*batch(32)), 4, shuffle=True)
        quiet = {"enable_progress_bar": False, "enable_checkpointing": False, "enable_model_summary": False}
        options = {"max_steps": 6, "accumulate_grad_batches": 2, "accelerator": "cpu", "logger": logger}
        lightning.Trainer(callbacks=list(callbacks), **options, **quiet).fit(module, loader)
        return [each.tolist() for each in module.state_dict().values()]

    assert run(WatchCallback(batch()[0], name="lit", every=2)) == run()
    stored = find_run("lit").watched
    rows = csv.DictReader((tmp_path / "lightning_logs/version_0/metrics.csv").read_text().splitlines())
    variances = {int(row["step"]): float(row["permlab/orbit_variance"]) for row in rows if not row["size"]}
    assert variances == {row["step"]: row["orbit_variance"] for row in stored.history[1:]}
    assert (list(variances), stored.state, stored.problems) == ([2, 4, 6], "finished", {})
    assert stored.history[-1]["loss"] > 0
    watched, plain = ((tmp_path / f"lightning_logs/version_{each}/metrics.csv").read_text() for each in (0, 1))
    assert len(watched.splitlines()) == len(plain.splitlines()) + len(variances)


@pytest.mark.parametrize("use", ["reads", "steps the schedule", "stops"])
def test_a_forward_that_uses_lightnings_trainer_is_measured_and_trains_the_same(use):
    import lightning

    from permlab.watching.lightning import WatchCallback

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network()

        def forward(self, x):
            if use == "steps the schedule":
                self.lr_schedulers().step()
            self.trainer.should_stop = use == "stops" and not self.training
            progress = self.global_step / self.trainer.estimated_stepping_batches + self.current_epoch
            return self.network(x) * (1 + progress / len(self.trainer.train_dataloader))

        def training_step(self, pair):
            return (self(pair[0]) - pair[1]).square().mean()

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)]

    def run(*callbacks):
        module = Module()
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*batch(16)), 4, shuffle=True)
        quiet = {"enable_progress_bar": False, "enable_checkpointing": False, "enable_model_summary": False}
        trainer = lightning.Trainer(callbacks=list(callbacks), max_epochs=2, accelerator="cpu", logger=False, **quiet)
        trainer.fit(module, loader)
        return [each.tolist() for each in module.state_dict().values()]

    assert run(callback := WatchCallback(batch()[0], every=2)) == run()
    assert callback.watcher.problems == {}
