import torch

from workbench.config.optimizer import OptimizerConfig
from workbench.engines.pytorch.optimizers import StackedOptimizer

SETTINGS = [
    ("adam", {"lr": 1e-3}),
    ("adam", {"lr": 3e-2}),
    ("adam", {"lr": 1e-2, "betas": (0.5, 0.9), "eps": 1e-2, "weight_decay": 0.1}),
    ("adamw", {"lr": 1e-2, "weight_decay": 0.1}),
    ("sgd", {"lr": 1e-2}),
    ("sgd", {"lr": 1e-2, "momentum": 0.9, "weight_decay": 0.1}),
    ("rmsprop", {"lr": 1e-3}),
    ("rmsprop", {"lr": 1e-3, "alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1}),
]
TORCH = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD, "rmsprop": torch.optim.RMSprop}


def test_each_run_of_a_mixed_stack_steps_as_torch_optim_does():
    generator = torch.Generator().manual_seed(0)
    weights = torch.randn(len(SETTINGS), 50, generator=generator)
    alone = [row.clone().requires_grad_() for row in weights]
    references = [TORCH[name]([row], **keys) for row, (name, keys) in zip(alone, SETTINGS, strict=True)]
    configs = [OptimizerConfig(name=name, **keys) for name, keys in SETTINGS]
    stacked = StackedOptimizer(configs, weights, torch.zeros_like(weights))
    for _ in range(100):
        noise = torch.randn(weights.shape, generator=generator)
        stacked.gradients.copy_(weights + noise)
        stacked.step(torch.tensor([[config.lr] for config in configs]))
        for row, extra, reference in zip(alone, noise, references, strict=True):
            row.grad = row.detach() + extra
            reference.step()
    torch.testing.assert_close(weights, torch.stack(alone).detach(), atol=1e-5, rtol=0)
