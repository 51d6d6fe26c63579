"""Whatever `torch.save` wrote is read without torch, and nothing in it is run."""

import collections
import dataclasses
import enum
import pickle
import random
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from tensorclose import assert_equal, compare, load
from tests.checkpoints.test_formats import statuses
from tests.checkpoints.writers import legacy_torch, safetensors, torch_file
from tests.outcomes import TORCH_VERSION
from tests.processes import WITHOUT_TORCH, run_python


class Schedule(enum.Enum):
    FLAT, COSINE = range(2)


class Average:
    def __init__(self, shadow):
        self.shadow, self.owner = [shadow], self


@dataclasses.dataclass(slots=True)
class Config:
    rate: float


class Subclass(torch.Tensor):
    pass


class Listed(list):
    pass


Point = collections.namedtuple("Point", "x y")


def grid(n):
    return torch.arange(12.0).reshape(3, 4) + n * torch.eye(3, 4)


def with_attribute(n):
    tensor = torch.ones(2)
    tensor.scale = grid(n)
    return tensor


def linear(n):
    module = nn.Sequential(nn.Linear(4, 3, bias=False))
    module[0].weight.data = grid(n)
    return module


# Each gives values that differ for 0 and 1.
VALUES = {
    "NumPy scalar": lambda n: np.float32(n),
    "NumPy array": lambda n: np.asfortranarray(grid(n).numpy().astype(">f8")),
    "NumPy strings": lambda n: np.array(["a", str(n)]),
    "generator state": lambda n: np.random.RandomState(n).get_state(),
    "generator": np.random.default_rng,
    "Python's state": lambda n: random.Random(n).getstate(),
    "path": lambda n: Path(f"runs/{n}"),
    "defaultdict": lambda n: collections.defaultdict(int, cat=n),
    "counter": lambda n: collections.Counter([1, n]),
    "deque": lambda n: collections.deque([grid(n)], 5),
    "set": lambda n: {"a", "b", n},
    "range": lambda n: range(n, 5),
    "complex": lambda n: complex(1, n),
    "bytes": lambda n: bytes([200, n]),
    "tuple key": lambda n: {(1, n): 2},
    "enum": Schedule,
    "named tuple": lambda n: Point(grid(n), 2),
    "slots": lambda n: Config(n / 2),
    "list subclass": lambda n: Listed([grid(n)]),
    "cycle": lambda n: Average(grid(n)),
    "dtype": lambda n: [torch.float16, torch.bfloat16][n],
    "size": lambda n: torch.Size([2, n]),
    "view": lambda n: grid(n).T[1:, ::2][1:],
    "expanded": lambda n: grid(n)[0].expand(5, 4),
    "parameter": lambda n: nn.Parameter(grid(n)),
    "buffer": lambda n: nn.Buffer(grid(n)),
    "subclass": lambda n: grid(n).as_subclass(Subclass),
    "attribute": with_attribute,
    "storage": lambda n: grid(n).untyped_storage(),
    "module": linear,
    "coo": lambda n: grid(n).to_sparse(),
    "csr": lambda n: grid(n).to_sparse_csr(),
    "bsc": lambda n: grid(n).to_sparse_bsc((1, 2)),
    "quantized": lambda n: torch.quantize_per_tensor(grid(n), 0.5, 3, torch.quint8),
    "per channel": lambda n: torch.quantize_per_channel(
        grid(n), torch.ones(3) / 2, torch.arange(3), 0, torch.qint8
    ),
    "nested": lambda n: torch.nested.nested_tensor([grid(n), grid(0)[:1]]),
    "jagged": lambda n: torch.nested.nested_tensor([grid(n), grid(0)[:1]], layout=torch.jagged),
    "uint16": lambda n: grid(n).to(torch.uint16),
}
WAYS = {f"protocol {number}": {"pickle_protocol": number} for number in (1, 2, 4, 5)}
WAYS["before 1.6"] = {"_use_new_zipfile_serialization": False}


@pytest.mark.parametrize("way", WAYS)
def test_every_value_is_compared_with_torch_and_without(way, command):
    # Protocol 1 cannot hold slots.
    makers = {name: make for name, make in VALUES.items() if (name, way) != ("slots", "protocol 1")}
    if way == "protocol 1":
        del makers["jagged"]
    for file, n in ("a", 0), ("same", 0), ("b", 1):
        torch_file({name: make(n) for name, make in makers.items()}, file, **WAYS[way])
    assert set(statuses(command, "a", "same").values()) == {"close"}
    differing = [name for name, status in statuses(command, "a", "b").items() if status != "close"]
    assert {name.partition(".")[0] for name in differing} == set(makers)
    code = """
        from tensorclose import compare, load
        print(compare(load("a"), load("same")).ok)
        failures = compare(load("a"), load("b")).failures
        print(*sorted({item.path[0].partition(".")[0] for item in failures}), sep=",")
    """
    assert run_python(code, prefix=WITHOUT_TORCH).splitlines() == ["True", ",".join(sorted(makers))]


@pytest.mark.parametrize("write", [torch_file, legacy_torch])
def test_tensors_have_the_values_that_torch_gives(write):
    names = ["view", "expanded", "parameter", "buffer", "coo", "csr", "bsc", "quantized", "uint16"]
    tensors = {name: VALUES[name](1) for name in [*names, "per channel"]}
    assert_equal(tensors, load(write(tensors, "file")))


def test_sparse_and_quantized_tensors_without_torch():
    tensors = {name: VALUES[name](1) for name in ("coo", "csr", "bsc", "quantized", "per channel")}
    torch_file(tensors, "file")
    code = """
        import numpy, tensorclose
        print(*[numpy.asarray(tensor).tolist() for tensor in tensorclose.load("file").values()], sep="\\n")
    """
    assert run_python(code, prefix=WITHOUT_TORCH).splitlines() == [str(grid(1).tolist())] * len(tensors)


def test_a_whole_module_has_the_names_of_its_state_dict(command):
    model = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.BatchNorm1d(2)))
    found = statuses(command, torch_file(model, "whole"), safetensors(model.state_dict(), "state"))
    assert found == dict.fromkeys(model.state_dict(), "close")


def rezipped(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name.partition("/")[2], old.read(name)))
    return target


def test_a_big_endian_file():
    def swapped(name, data):
        return (
            b"big"
            if name == "byteorder"
            else np.frombuffer(data, "u4").byteswap().tobytes()
            if name.startswith("data/")
            else data
        )

    tensors = {"real": grid(1), "complex": torch.complex(grid(0), grid(1))}
    assert_equal(tensors, load(rezipped(torch_file(tensors, "little"), "big", swapped)))


def with_pickle(data):
    return rezipped(torch_file({}, "empty"), "bad", lambda name, old: data if name == "data.pkl" else old)


def doubling(times):
    return b"\x80\x02K\x01" + b"2\x86" * times + b"."


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x80\x02Nr\x00\x00\x00\x08.", "memo slot 134,217,728"),
        (b"\x80\x04\x8e" + (2**50).to_bytes(8, "little") + b".", "its pickle is invalid"),
        (b"\x80\x02N" + b"\x85" * 100_000 + b".", "deeper than the limit of 100"),
        (doubling(90), "repeats more entries than the limit"),
        (pickle.dumps({}) * 2, "other data follows its pickle"),
    ],
    ids=["memo", "length", "depth", "sharing", "second"],
)
def test_limits(data, cause, good, trouble):
    assert cause in trouble(with_pickle(data), good)


def test_a_view_past_its_storage(good, trouble):
    file = torch_file(torch.ones(3), "file")
    bad = rezipped(
        file,
        "bad",
        lambda name, data: data.replace(b"K\x03\x85", b"K\x04\x85") if name == "data.pkl" else data,
    )
    assert trouble(bad, good) == "bad: damaged: a tensor needs 16 bytes of a storage of 12"


def test_a_changed_pickle_is_never_unexpected(good, command):
    torch_file({name: make(1) for name, make in VALUES.items() if "state" not in name}, "whole")
    rng, seen = random.Random(0), set()

    def changed(name, data):
        place = rng.randrange(len(data) or 1)
        return data[:place] + bytes([rng.randrange(256)]) + data[place + 1 :] if name == "data.pkl" else data

    for _ in range(60):
        status, _, err = command(rezipped("whole", "bad", changed), "whole", "-q")
        assert "unexpected" not in err
        seen.add(status)
    assert {1, 2} <= seen


def test_the_lightning_example_in_the_help(command):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    callback = "ModelCheckpoint{'monitor': 'loss', 'mode': 'min'}"
    content = {
        "epoch": 1,
        "state_dict": model.state_dict(),
        "callbacks": {
            callback: {"best_model_score": torch.tensor(0.5), "best_k_models": {"a.ckpt": torch.tensor(0.5)}}
        },
        "optimizer_states": [optimizer.state_dict()],
        "hyper_parameters": {"data": Path("train")},
    }
    torch_file(content, "last.ckpt")
    safetensors(model.state_dict(), "model.safetensors")
    [example] = re.findall(r"tensorclose (last.ckpt.*)", command("--help").out.replace("\\\n", ""))
    assert command(*shlex.split(example)).status == 0


@pytest.mark.parametrize("other", [False, None])
def test_a_flag_on_a_tensor_is_compared(other, command):
    for name, flag in ("a", True), ("b", other):
        tensor = nn.Buffer(grid(0), persistent=bool(flag))
        tensor.is_transposed = flag
        torch_file({"w": tensor}, name)
    found = statuses(command, "a", "b")
    assert {name: status == "close" for name, status in found.items()} == {
        "w": True,
        "w.is_transposed": False,
    }


def test_an_ignored_name_does_not_hide_another_for_the_same_loop(command):
    for n, name in enumerate("ab"):
        average = Average(grid(n))
        torch_file({"callbacks": {"average": average}, "model": average}, name)
    found = statuses(command, "a", "b", "--ignore", "callbacks.*")
    assert [name for name, status in found.items() if status != "close"] == ["model.shadow.0"]


def test_a_second_name_within_a_loop_is_remarked_on(command):
    outer = Average(grid(0))
    outer.first = outer.second = Average(outer)
    assert "only under its first name" in command(torch_file(outer, "a"), "a").out


def test_the_numbers_of_hooks_do_not_count(command):
    for name, hook in ("a", print), ("b", print), ("c", repr):
        module = nn.BatchNorm1d(2)
        module.register_forward_hook(hook)
        torch_file(module, name)
    assert (command("a", "b").status, command("a", "c").status) == (0, 1)


def test_names_in_a_file_equal_what_they_name():
    state = {"w": grid(0), "dtype": torch.float16, "device": torch.device("cpu"), "class": nn.Linear}
    assert_equal(state, load(torch_file(state, "file")))
    for key, other in ("dtype", torch.float32), ("device", "cpu"), ("class", nn.ReLU):
        assert not compare(state | {key: other}, load("file"))


def test_a_tensor_where_torch_keeps_its_own_notes(command):
    for n, name in enumerate("ab"):
        state = collections.OrderedDict(w=torch.ones(2))
        state._metadata, state["w"].persistent = {"scale": grid(n)}, grid(n)
        torch_file(state, name)
    assert statuses(command, "a", "b") == {
        "w": "close",
        "w.persistent": "values",
        "_metadata.scale": "values",
    }


@pytest.mark.filterwarnings("ignore:.*(quantize|TypedStorage)")
def test_four_bit_integers_against_those_in_memory():
    one, other = ({"w": torch.quantize_per_tensor(grid(n), 1.0, 0, torch.quint4x2)} for n in range(2))
    assert_equal(load(torch_file(one, "file")), one)
    assert not compare(other, load("file"))


@pytest.mark.skipif(TORCH_VERSION < (2, 16), reason="torch 2.6 cannot slice packed values")
@pytest.mark.parametrize("dtype", [torch.quint4x2, torch.quint2x4])
def test_packed_quantized_values(dtype, trouble):
    packed = torch.quantize_per_tensor(torch.arange(32.0).reshape(4, 8) % 3, 1.0, 0, dtype)
    for view in packed[1:2], packed[:, :4]:
        torch.save(view, "view")
        assert "is ambiguous" in trouble("view", "view")
    floats = torch.quantize_per_channel(
        torch.rand(4, 8), torch.full((4,), 0.1), torch.full((4,), 1.5), 0, dtype
    )
    torch.save({"q": floats}, "floats")
    assert compare({"q": floats}, load("floats"))
