"""Models as torch exports them: their scores, parameters and FLOPs against torch's own."""

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from typer.testing import CliRunner

import scoring
from examples.train import Forecaster
from leaderboard.cli import app
from scoring.arrays import open_clips
from scoring.arrays.local import open_local
from scoring.errors import InputError
from scoring.results.costs import Trial, Uncounted, Usage, Work, facts_of
from scoring.sandbox import flops, graph, weights
from scoring.sandbox.parent import Child
from tests import onnx_models
from tests.support import assert_same_figures, make_scenes

INPUTS, TRUTH = make_scenes(3), make_scenes(3, noise_seed=1)
QUICK = {"values": "logits", "lpips": None, "diagnostics": False}


class ConvLstm(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.down, self.up = nn.Conv2d(2, width, 4, 4), nn.ConvTranspose2d(width, 20, 4, 4)
        self.gates = nn.Conv2d(2 * width, 4 * width, 3, padding=1)

    def forward(self, clip):
        hidden = cell = torch.zeros(1, self.down.out_channels, 32, 32)
        for frame in clip.unbind(1):
            both = torch.cat([self.down(frame), hidden], 1)
            keep, add, show, new = self.gates(both).chunk(4, 1)
            cell = keep.sigmoid() * cell + add.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()
        return self.up(hidden).unflatten(1, (10, 2))


class Attention(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.embed, self.norm = nn.Conv2d(20, width, 8, 8), nn.LayerNorm(width)
        self.place = nn.Parameter(torch.randn(1, 256, width))
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)
        self.mix, self.head = nn.Parameter(torch.randn(256, 256) / 16), nn.Linear(width, 20 * 64)

    def forward(self, clip):
        tokens = self.norm(self.embed(clip.flatten(1, 2)).flatten(2).transpose(1, 2) + self.place)
        tokens = tokens + self.attention(tokens, tokens, tokens)[0]
        patches = self.head(torch.einsum("bnc,nm->bmc", tokens, self.mix))
        return nn.functional.pixel_shuffle(patches.transpose(1, 2).unflatten(2, (16, 16)), 8).view(
            clip.shape
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("kind", [Forecaster, ConvLstm, Attention])
def test_scores_and_counts_agree_with_torch(kind, dynamo, tmp_path):
    torch.manual_seed(0)
    network, clips = kind().eval(), torch.from_numpy(INPUTS).float()
    torch.onnx.export(network, (clips[:1],), tmp_path / "m.onnx", dynamo=dynamo, verbose=False)
    assert (tmp_path / "m.onnx.data").exists() == dynamo

    found = scoring.score(tmp_path / "m.onnx", TRUTH, inputs=INPUTS, **QUICK)
    with FlopCounterMode(display=False) as counter:
        own = torch.cat([network(clip[None]) for clip in clips])
    assert_same_figures(found, scoring.score(own, TRUTH, **QUICK), ["metrics"])
    parameters = sum(each.numel() for each in network.parameters())
    assert found["model"]["parameters"] == pytest.approx(parameters, rel=0.02)
    assert found["model"]["flops"] == pytest.approx(counter.get_total_flops() / 3, rel=0.02)


def score(tmp_path, content):
    (tmp_path / "any name").write_bytes(content)
    return scoring.score(tmp_path / "any name", TRUTH, inputs=INPUTS, **QUICK)


def test_float16_and_a_free_first_axis_are_fine(tmp_path):
    free = "float16[batch,10,2,128,128]"
    content = onnx_models.model(
        "y = Cast <to = 10> (plain)",
        takes=f"{free} half",
        gives=f"{free} y",
        first="x = Cast <to = 1> (half)",
    )
    expected = scoring.score(np.float16(6) * INPUTS - 3, TRUTH, **QUICK)
    assert_same_figures(score(tmp_path, content), expected)


def test_products_in_a_loop_are_not_counted_as_none(tmp_path):
    step = "product = MatMul(state, state) next = Mul(product, state)"
    assert score(tmp_path, onnx_models.looping(1e9, step))["model"]["flops"] is None


@pytest.mark.parametrize(
    ("node", "shapes", "multiply_adds"),
    [
        ("Gemm <transB = 1> (a, b)", [(3, 5), (7, 5)], 3 * 5 * 7),
        ("Attention(a, b, c)", [(1, 2, 3, 4), (1, 2, 5, 4), (1, 2, 5, 6)], 2 * 3 * 5 * (4 + 6)),
        ("LSTM <hidden_size = 4> (a, b, c)", [(9, 2, 3), (1, 16, 3), (1, 16, 4)], 9 * 2 * 16 * 7),
        ('Einsum <equation = "...ij,jk->...ik"> (a, b)', [(2, 3, 4), (4, 5)], 2 * 3 * 4 * 5),
        ('Einsum <equation = "ij,ij->ij"> (a, b)', [(3, 4), (3, 4)], 0),
    ],
)
def test_other_products_are_counted(node, shapes, multiply_adds):
    feed = {name: np.zeros(shape, "f4") for name, shape in zip("abc", shapes, strict=False)}
    inputs = ", ".join(f"float{list(value.shape)} {name}" for name, value in feed.items())
    model = parser.parse_model(f'<opset_import: ["": 23]> g ({inputs}) => () {{ y = {node} }}')

    counter = flops.Counter(model, "a")
    evaluator = ReferenceEvaluator(counter.model)
    outputs = dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))
    assert counter.work_in(outputs)[0] == 2 * multiply_adds


# It mixes each row's cells, in as many of the ten frames as `frames` says.
MIXING = """
    half = Constant <value = float {0.5}> ()
    side = Constant <value = int64[2] {128, 128}> ()
    matrix = Expand(half, side)
    first = Constant <value = int64[1] {0}> ()
    axis = Constant <value = int64[1] {1}> ()
    ten = Constant <value = int64[1] {10}> ()
    %s
    chosen = Slice(x, first, frames, axis)
    mixed = MatMul(chosen, matrix)
    rest = Slice(plain, frames, ten, axis)
    y = Concat <axis = 1> (mixed, rest)
"""
WHOLE = 2 * 128 * 327_680
IF_BUSY = "busy = Greater(cells, zero)  frames = Where(busy, ten, first)"


def test_a_model_that_idles_in_the_trial_is_counted_on_the_other_clips(tmp_path):
    inputs = np.concatenate([0 * INPUTS, INPUTS, INPUTS, INPUTS])
    (tmp_path / "m.onnx").write_bytes(onnx_models.model(MIXING % IF_BUSY))
    found = scoring.score(tmp_path / "m.onnx", inputs, inputs=inputs, **QUICK)
    assert found["model"]["flops"] == 0.75 * WHOLE


def test_a_model_that_idles_only_while_it_is_counted_has_no_count(tmp_path):
    """Its seeded numbers tell it when it is on its first call."""
    draw = "RandomUniform <shape = [1], seed = 1.0> ()"
    (first,) = onnx_models.outputs_of(f"g () => (float[1] y) {{ y = {draw} }}")
    known = f"known = Constant <value = float[1] {{{first[0]:.9g}}}> ()"
    idle = f"drawn = {draw} {known} new = Equal(drawn, known) frames = Where(new, first, ten)"
    found = score(tmp_path, onnx_models.model(MIXING % idle))["model"]
    assert (found["flops"], found["flops_uncounted"]) == (None, Uncounted.OTHER_FORECAST.value)


def test_a_product_that_is_spelt_out_has_no_count(tmp_path):
    spelt_out = """
        last = Constant <value = int64[1] {-1}> ()
        column = Unsqueeze(y0, last)
        weights = RandomNormal <shape = [200]> ()
        products = Mul(column, weights)
        y = ReduceSum <keepdims = 0> (products, last)
    """
    body = (MIXING % "frames = Identity(ten)").replace("y =", "y0 =")
    assert score(tmp_path, onnx_models.model(f"{body} y = Neg(y0)"))["model"]["flops"] == WHOLE
    found = score(tmp_path, onnx_models.model(body + spelt_out))["model"]
    assert (found["flops"], found["flops_uncounted"]) == (None, Uncounted.OTHER_WORK.value)


def test_a_function_cannot_stand_in_for_one_of_the_runtimes_own_operators():
    model = parser.parse_model("""
        <opset_import: ["": 17, "com.microsoft": 1]>
        g (float[9, 9] x) => (y) { y = com.microsoft.FusedMatMul(x, x) }
        <domain: "com.microsoft", opset_import: ["": 17]>
        FusedMatMul (a, b) => (c) { c = Identity(a) }
    """)
    with pytest.raises(flops.UncountableError, match="UNKNOWN_OPERATOR"):
        flops.Counter(model, "x")


@pytest.mark.parametrize(("counted", "shown"), [(123_456, 123_456), (123_457, 150_000)])
def test_flops_that_depend_on_hidden_clips_are_coarse(counted, shown):
    work = Work(flops=123_456, other=0, varies=False, uncounted="")
    trial = Trial(parameters=1, size_bytes=1, seconds=1, work=work)
    usage = Usage(hardware="", clips=1, seconds=1, work=[work | {"flops": counted}])
    assert facts_of(trial, [usage], hidden=True)["flops"] == shown


MATRIX = np.random.default_rng(0).standard_normal((200, 100), np.float32)
GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 128, dtype="f4")] * 2), -1)
AFFINE_GRID = np.concatenate([GRID, np.ones_like(GRID[..., :1])], -1)


@pytest.mark.parametrize(
    ("tensors", "count"),
    [
        ([MATRIX, MATRIX.T, MATRIX[:5], MATRIX[:5].T], 20_500),
        ([GRID, np.zeros((9, 9)), np.ones(7), np.array([1, -1, 128])], 7),
        ([AFFINE_GRID, AFFINE_GRID.reshape(1, -1, 3), AFFINE_GRID.T[None], MATRIX[:100, :3]], 300),
        ([MATRIX.astype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4))], 20_000),
        ([np.array(["0.5 0.25"], object)], 8),
    ],
    ids=["tied", "fixed", "coordinates", "4 bits", "text"],
)
def test_stored_weights(tensors, count):
    model = parser.parse_model('<opset_import: ["": 23]> g () => () {}')
    model.graph.initializer.extend(map(numpy_helper.from_array, tensors, "abcd"))
    assert weights_in(model) == count


def test_sparse_and_packed_weights():
    node = "y = com.microsoft.MatMulNBits <bits = 4> (x, packed)"
    model = parser.parse_model(f'<opset_import: ["": 23]> g () => () {{ {node} }}')
    model.graph.initializer.append(numpy_helper.from_array(MATRIX.view(np.uint8), "packed"))
    pair = map(numpy_helper.from_array, (MATRIX[0], np.arange(100)))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*pair, [1000]))
    assert weights_in(model) == 2 * MATRIX.nbytes + 100


def weights_in(model):
    return weights.count(graph.parse(bytearray(model.SerializeToString()), bytearray(), ""))


def test_a_weights_file_is_found_or_its_right_name_is_given(tmp_path):
    (tmp_path / "best.onnx").write_bytes(onnx_models.with_weights_in("model.onnx.data"))
    (tmp_path / "model.onnx.data").write_bytes(bytes(4))
    with pytest.raises(InputError, match=r"under the name 'best\.onnx\.data'"):
        scoring.score(tmp_path / "best.onnx", TRUTH, inputs=INPUTS, **QUICK)
    (tmp_path / "model.onnx.data").rename(tmp_path / "best.onnx_data")
    found = scoring.score(tmp_path / "best.onnx", TRUTH, inputs=INPUTS, **QUICK)
    assert found["model"]["size_bytes"] == (tmp_path / "best.onnx").stat().st_size + 4


@pytest.mark.parametrize("content", [{"model": Forecaster().state_dict()}, Forecaster()])
def test_a_checkpoint_is_told_how_to_become_an_entry(content, tmp_path):
    torch.save(content, tmp_path / "best.pth")
    for reader in (open_local, open_clips):
        with pytest.raises(InputError, match=r"weights cannot be scored.*torch\.onnx\.export"):
            reader(tmp_path / "best.pth").__enter__()


def test_at_home_a_slow_model_is_scored_and_told_of_the_sites_limit(tmp_path, monkeypatch):
    def ask(self, *more, real=Child.ask, **named):
        return real(self, *more, **named) | {"seconds": 31}

    monkeypatch.setattr(Child, "ask", ask)
    (tmp_path / "m.onnx").write_bytes(onnx_models.model())
    np.save(clips := tmp_path / "clips.npy", INPUTS)
    command = f"score {tmp_path}/m.onnx --inputs {clips} --truth {clips} --lpips none".split()
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 0 and "Latency 31 s" in done.stdout
    assert "its latency is over 30 s" in " ".join(done.stderr.split())
    assert CliRunner().invoke(app, [*command, "--seconds-per-clip", "30"]).exit_code != 0
