"""`predict` and `export` reject a model that keeps state, and accept a stochastic one."""

import random

import numpy as np
import pytest
import torch
from torch import nn

from scoring.errors import InputError
from scoring.training import export, predict
from tests.support import make_scenes

INPUTS = make_scenes(3)


class LeakyNeurons(nn.Module):
    def __init__(self, *, resets):
        super().__init__()
        self.resets, self.potential = resets, 0.0

    def forward(self, inputs):
        if self.resets:
            self.potential = 0.0
        for frame in inputs.unbind(1):
            self.potential = 0.9 * self.potential + frame
        return (self.potential - 3)[:, None].expand_as(inputs)


class FunctionModel(nn.Module):
    def __init__(self, function, generator=None):
        super().__init__()
        self.function, self.generator = function, generator

    def forward(self, inputs):
        return self.function(inputs, self.generator)


@pytest.mark.parametrize("inputs", [INPUTS, 0 * INPUTS], ids=["events", "blank"])
@pytest.mark.parametrize("batch_size", [1, 16])
def test_predict_names_the_state_and_writes_nothing(tmp_path, inputs, batch_size):
    with pytest.raises(InputError, match=r"keeps state.*`self\.potential`.*`forward`"):
        predict(LeakyNeurons(resets=False), inputs, tmp_path / "p.npy", batch_size=batch_size)
    assert not list(tmp_path.iterdir())


def test_state_outside_the_module_is_detected_in_a_stochastic_model(tmp_path):
    history = [0]

    def add_previous_inputs(inputs, _):
        history.append(inputs)
        return inputs + history[-2] + torch.randn_like(inputs)

    with pytest.raises(InputError, match=r"keeps state.*global variable"):
        predict(FunctionModel(add_previous_inputs), INPUTS, tmp_path / "p.npy")


def test_the_advised_reset_satisfies_both_calls(tmp_path):
    with pytest.raises(InputError, match=r"keeps state.*`self\.potential`"):
        export(LeakyNeurons(resets=False), tmp_path / "model.onnx")
    model, path = LeakyNeurons(resets=True), tmp_path / "p.npy"
    first, second = (np.load(predict(model, INPUTS, path, batch_size=size)) for size in (1, 2))
    assert np.array_equal(first, second) and export(model, tmp_path / "model.onnx").exists()


@pytest.mark.parametrize(
    ("function", "generator"),
    [
        (lambda x, _: x + np.random.rand() + random.random(), None),
        (lambda x, generator: x + torch.randn(x.shape, generator=generator), torch.Generator()),
        (lambda x, generator: x + generator.random(), np.random.default_rng(0)),
        (lambda x, _: x.mul_(2), None),
    ],
    ids=["numpy and Python", "own torch generator", "own numpy generator", "in place"],
)
def test_predict_accepts_a_model_without_state(tmp_path, function, generator):
    path = predict(FunctionModel(function, generator), INPUTS, tmp_path / "p.npy")
    assert np.load(path).shape == INPUTS.shape


def test_the_check_does_not_change_a_seeded_models_predictions(tmp_path):
    model = FunctionModel(lambda x, _: x + torch.randn_like(x))
    torch.manual_seed(0)
    expected = model(torch.tensor(INPUTS).float())
    torch.manual_seed(0)
    assert np.array_equal(np.load(predict(model, INPUTS, tmp_path / "p.npy")), expected)


def test_export_accepts_a_stochastic_model_but_still_checks_it(tmp_path):
    def add_noise(inputs, _):
        return inputs + 0.1 * torch.rand_like(inputs)

    def add_offset_in_export(inputs, _):
        return add_noise(inputs, _) + (5 if torch.onnx.is_in_onnx_export() else 0)

    with pytest.raises(InputError, match="differs from torch's"):
        export(FunctionModel(add_offset_in_export), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    assert export(FunctionModel(add_noise), tmp_path / "model.onnx").exists()
