"""A policy as an ONNX model, which runs without torch."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from workbench.models.policy import Policy
from workbench.runs.files import write_atomically


class _Graph(nn.Module):
    """[batch, obs_dim] -> actions; with memory, [batch, steps so far, obs_dim] -> the last step's actions."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.network = policy, policy.network

    def forward(self, observation: Tensor) -> Tensor:
        if self.policy.signature.window.is_one_step:
            return self.policy.decide(observation)
        return self.policy.decide_last(observation)


def export(policy: Policy, path: Path) -> Path:
    try:
        import onnx
        import onnxscript  # noqa: F401 (torch's exporter needs it)
    except ImportError:
        raise ValueError("Exporting needs the onnx extra: pip install 'bc-workbench[onnx]'.") from None

    signature = policy.signature
    axes = ["batch"] if signature.window.is_one_step else ["batch", "steps"]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional packages that it can't find
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(policy).eval(),
            (torch.zeros(*(2, 3)[: len(axes)], signature.obs_dim),),
            input_names=["observation"],
            output_names=["action" if signature.labels is None else "class_index"],
            dynamic_shapes=(dict(enumerate(axes)),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
    if signature.labels is not None:
        labels = onnx.numpy_helper.from_array(np.array(signature.labels), "labels")
        model.graph.initializer.append(labels)
        model.graph.node.append(onnx.helper.make_node("Gather", ["labels", "class_index"], ["action"]))
        model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("action", labels.data_type, ["batch"]))
    onnx.helper.set_model_props(model, {"signature": json.dumps(vars(signature))})
    write_atomically(path.expanduser(), model.SerializeToString())
    return path
