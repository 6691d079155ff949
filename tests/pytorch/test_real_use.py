"""Training as people do it. Each loss curve must match that of torch's own optimizer."""

import math

import pytest
import torch

import talweg.torch as optim
from examples import torch_digits


def test_digits():
    (ours, accuracy), (theirs, _) = map(torch_digits.train, (optim, torch.optim))
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert accuracy > 0.95


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_hugging_face_trainer_with_resume(tmp_path):
    import transformers

    def train(module, folder, resume=None):
        transformers.set_seed(0)
        config = transformers.GPT2Config(
            vocab_size=50,
            n_positions=16,
            n_embd=16,
            n_layer=2,
            n_head=2,
            bos_token_id=0,
            eos_token_id=0,
        )
        texts = (torch.randint(50, (64, 1)) + torch.arange(16)) % 50
        trainer = transformers.Trainer(
            transformers.GPT2LMHeadModel(config),
            transformers.TrainingArguments(
                tmp_path / folder,
                max_steps=12,
                save_steps=6,
                logging_steps=1,
                use_cpu=True,
                disable_tqdm=True,
            ),
            train_dataset=[{"input_ids": text, "labels": text} for text in texts],
            optimizer_cls_and_kwargs=(module.AdamW, {"lr": 0.01}),
        )
        trainer.train(resume_from_checkpoint=resume and str(tmp_path / resume / "checkpoint-6"))
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]

    theirs, ours = train(torch.optim, "theirs"), train(optim, "ours")
    assert ours == pytest.approx(theirs, rel=1e-5) and ours[-1] < ours[0]
    assert train(optim, "resumed", resume="ours") == ours
    assert train(optim, "switched", resume="theirs") == pytest.approx(theirs, rel=1e-5)


def test_accelerate_sees_a_skip():
    from accelerate import Accelerator
    from accelerate.optimizer import AcceleratedOptimizer

    Accelerator(cpu=True)
    p, scaler = torch.ones(2, requires_grad=True), torch.amp.GradScaler("cpu")
    optimizer = AcceleratedOptimizer(optim.Adam([p]), scaler=scaler)
    for weight in (math.inf, 1.0):
        optimizer.zero_grad()
        scaler.scale(weight * p.sum()).backward()
        optimizer.step()
        assert optimizer.step_was_skipped == (weight == math.inf) == (p[0] == 1)


def regression():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    return model, torch.randn(10, 16, 4)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning():
    import lightning

    def train(module):
        (network, batches), losses = regression(), []

        class Model(lightning.LightningModule):
            def training_step(self, batch, _):
                loss = (self.network(batch) - 1).square().mean()
                losses.append(loss.item())
                return loss

            def configure_optimizers(self):
                optimizer = module.NAdam(self.parameters(), lr=0.05)
                return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]

        model = Model()
        model.network = network
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=2, barebones=True, gradient_clip_val=1
        )
        trainer.fit(model, torch.utils.data.DataLoader(batches, batch_size=None))
        return losses

    assert train(optim) == pytest.approx(train(torch.optim), rel=1e-4)


def test_torch_compile_over_the_model_and_the_step():
    def train(module, wrap):
        model, batches = regression()
        optimizer, forward = module.RAdam(model.parameters(), lr=0.05), wrap(model)

        @wrap
        def finish():
            optimizer.step()
            optimizer.zero_grad()

        for batch in batches:
            (loss := (forward(batch) - 1).square().mean()).backward()
            finish()
            yield loss.item()

    # This back end traces as the default does, but needs no C++ compiler.
    compiled = list(train(optim, torch.compile(backend="aot_eager")))
    assert compiled == pytest.approx(list(train(torch.optim, lambda f: f)), rel=1e-4)
