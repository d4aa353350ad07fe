"""Bad and hostile models, and a stand-in child that acts as if a model had taken it over."""

import os
from contextlib import closing

import psutil
import pytest

from benchmarks.stack import wait_for
from scoring.engine import cores
from scoring.errors import InputError
from scoring.protocol import Values
from scoring.sandbox import parent
from scoring.sandbox.files import Limits, ModelFiles
from scoring.sandbox.parent import Child, ChildKilledError
from scoring.sandbox.running import Model, stand_in_clips
from tests import onnx_models as made

LIMITS = Limits(memory_gb=0.3, seconds_per_clip=0.25)


def try_out(graph, weights=b"", limits=LIMITS):
    with closing(Child()) as child:
        model = Model(ModelFiles(graph, weights), limits, [child])
        return model.try_on(stand_in_clips(), Values.LOGITS)


def stand_in(monkeypatch, code):
    program = f"from scoring.sandbox import child\n{code}\nchild.main()"
    monkeypatch.setattr(parent, "PROGRAM", f"exec({program!r})")


@pytest.mark.parametrize(
    ("graph", "limits", "message"),
    [
        (made.WRONG_INPUT, LIMITS, r"takes tensor\(float\) of \(1, 20, 128, 128\). Export it"),
        (made.WRONG_OUTPUT, LIMITS, r"gives a shape of \(1, 10, 1, 128, 128\). Export it"),
        (made.UNKNOWN_OPERATOR, LIMITS, "unknown operator.*standard ONNX operators.*Magic"),
        (made.NAN, LIMITS, "trial clips: Clip 0, frame 0 .* holds NaN"),
        (made.model()[:-9], LIMITS, "damaged or cut short"),
        (made.looping(), LIMITS, "more than 0.5 s for one clip.*limit is 0.25 s"),
        (made.growing(), Limits(memory_gb=0.3), "more than the 0.3 GB of memory"),
        (made.model(opset=99), LIMITS, r"highest that works is (\d+).*opset_version=\1"),
        (made.model(ir_version=99), LIMITS, r"highest that works is (\d+).*ir_version = \1"),
    ],
    ids=["input", "output", "operator", "nan", "cut", "loop", "memory", "opset", "IR"],
)
def test_a_bad_model_is_refused_with_its_cause(graph, limits, message):
    with pytest.raises(InputError, match=message):
        try_out(graph, limits=limits)


def test_a_file_that_the_model_names_is_never_read(tmp_path):
    (planted := tmp_path / "planted").write_bytes(b"\0\0\x80\x3f")  # 1.0
    with pytest.raises(InputError, match=r"second file.*under the name 'model.onnx.data'"):
        try_out(made.with_weights_in(planted))
    with pytest.raises(InputError, match="cannot run the model"):
        try_out(made.with_weights_in(planted), b"\0")
    assert try_out(made.with_weights_in(planted), bytes(4))[1].min() == -3


ATTEMPTS = """
import os, resource, socket
def attempt(self, _, planted, parent):
    tries = {
        "read": lambda: open(planted).read(),
        "write": lambda: open(planted + ".new", "w"),
        "socket": socket.socket,
        "fork": lambda: os.fork() or os._exit(0),
        "signal": lambda: os.kill(parent, 0),
        "limits": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    }
    worked = []
    for name, act in tries.items():
        try:
            act()
            worked.append(name)
        except (OSError, ValueError):
            pass
    return {"worked": worked}, b""
child._Runner.attempt = attempt
"""


@pytest.mark.parametrize("confined", [True, False])
def test_a_child_that_is_taken_over_can_do_nothing(confined, monkeypatch, tmp_path):
    (planted := tmp_path / "planted").write_text("secret")
    monkeypatch.setenv("ETIDE_SECRET_KEY", "planted-secret")
    stand_in(monkeypatch, ATTEMPTS + ("" if confined else "child.confine = lambda: None"))
    with planted.open() as handle:
        os.set_inheritable(handle.fileno(), True)
        with closing(Child()) as child:
            assert child.why_unconfined() == ""
            answer = child.ask("attempt", 5, planted=str(planted), parent=os.getpid())
            process = psutil.Process(child._process.pid)
            assert "planted-secret" not in str(process.environ())
            assert process.open_files() == [] or not confined
    everything = ["read", "write", "socket", "fork", "signal", "limits"]
    assert answer["worked"] == ([] if confined else everything)


@pytest.mark.parametrize(
    "answer",
    [
        "load = lambda *_, **__: ({'type': 'object'}, b'')",
        "predict = lambda *_: ({'seconds': float('nan')}, bytes(4 * 327680))",
        "predict = lambda *_: ({'seconds': 0}, bytes(9 * 327680))",
        "count_work = lambda *_: ({'uncounted': 'The clip has 5 cells.'}, b'')",
    ],
)
def test_nonsense_from_a_child_is_not_believed(answer, monkeypatch):
    stand_in(monkeypatch, f"child._Runner.{answer}")
    with pytest.raises(InputError, match="makes no sense"):
        try_out(made.model())


def test_a_child_that_the_system_kills_is_not_the_models_fault():
    with closing(Child()) as child:
        model = Model(ModelFiles(made.model()), LIMITS, [child])
        child._process.kill()
        wait_for(lambda: not child.alive)
        with pytest.raises(ChildKilledError):
            model.try_on(stand_in_clips(), Values.LOGITS)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/pod/box",
            {
                "pod/box/cpu.max": "max 100000",
                "pod/cpu.max": "50000 100000",
                "pod/box/memory.max": "900",
                "pod/box/memory.current": "800",
                "pod/box/memory.stat": "anon 500\nactive_file 100\ninactive_file 200",
            },
        ),
        (
            "4:memory:/docker/unseen\n3:cpu,cpuacct:/docker/unseen",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "100000\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
                "memory/memory.limit_in_bytes": "900",
                "memory/memory.usage_in_bytes": "800",
                "memory/memory.stat": "total_active_file 100\ntotal_inactive_file 200",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_container_has_only_its_own_cores_and_memory(groups, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_quotas", cores._quotas.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (cores.usable_cores(), cores.usable_memory()) == (1, 400)
