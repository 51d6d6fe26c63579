"""`compare_modules` and `record` on wrapped and compiled models."""

import copy
from collections import OrderedDict

import pytest
import torch
import torch.distributed
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import CheckpointImpl, checkpoint_wrapper

from tensorclose import compare_modules, record
from tests.models.building import Function, has_hooks, names

X = torch.randn(4, 8, generator=torch.Generator().manual_seed(0))
NAMES = ["first", "block.act", "block.last", "block", "(output)"]


@pytest.fixture(autouse=True)
def fresh_compiler():
    yield
    torch.compiler.reset()


@pytest.fixture(scope="module")
def process_group():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def model(act=nn.GELU):
    torch.manual_seed(0)
    block = nn.Sequential(OrderedDict(act=act(), last=nn.Linear(8, 8)))
    return nn.Sequential(OrderedDict(first=nn.Linear(8, 8), block=block))


def compiled(module, backend="eager"):
    return torch.compile(module, backend=backend, fullgraph=True)


def data_parallel(module):
    # It has moved the module to the accelerator, if there is one.
    return nn.DataParallel(module).cpu()


def after_a_run(module):
    with torch.no_grad():
        module(X)
    return module


def in_place(module):
    module.compile(backend="eager")
    return module


def with_compiled_forward(module):
    module.forward = compiled(module.forward)
    return module


def round_the_block(wrap):
    def wrapped(module):
        module.block = wrap(module.block)
        return module

    return wrapped


WRAPPERS = {
    "compiled": compiled,
    "compiled and run": lambda module: after_a_run(compiled(module)),
    "compiled in place": lambda module: after_a_run(in_place(module)),
    "compiled forward": lambda module: after_a_run(with_compiled_forward(module)),
    "compiled block": lambda module: after_a_run(round_the_block(compiled)(module)),
    "DataParallel": data_parallel,
    "DDP": nn.parallel.DistributedDataParallel,
    "checkpoint": round_the_block(checkpoint_wrapper),
    "reentrant checkpoint": round_the_block(
        lambda block: checkpoint_wrapper(block, CheckpointImpl.REENTRANT)
    ),
    "several": lambda module: nn.parallel.DistributedDataParallel(
        round_the_block(lambda block: checkpoint_wrapper(compiled(block)))(module)
    ),
}


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_is_seen_through(wrap, process_group):
    right, wrong = wrap(model()), wrap(model(nn.SiLU))
    assert list(record(right, X)) == NAMES
    for sides in (wrong, model()), (model(), wrong), (wrong, right), (wrong, record(right, X)):
        assert names(compare_modules(*sides, X).failures) == NAMES[1:]
        assert names(compare_modules(*sides, X, isolate=True).failures) == ["block.act"]
    report = compare_modules(right, model(), X, isolate=True, gradients=True, bitwise=True)
    assert report.ok
    assert names(report.items) == names(compare_modules(model(), model(), X, gradients=True).items)
    assert not has_hooks(right, wrong)


def test_data_parallel_takes_inputs_from_the_host(device):
    def tanh(factor):
        scale = Function(lambda self, x: x * self.factor)
        scale.factor = nn.Parameter(torch.tensor([factor]))
        return nn.Sequential(scale, nn.Tanh())

    wrapped = nn.DataParallel(tanh(2.0)).to(device)
    assert record(wrapped, X)["0"].device == device
    assert names(compare_modules(wrapped, tanh(3.0), X, isolate=True).failures) == ["0"]


def test_ddp_trains_on_afterwards(process_group):
    wrapped = nn.parallel.DistributedDataParallel(model())
    for _ in range(2):
        assert compare_modules(wrapped, model(), X, gradients=True).ok
        wrapped(X).sum().backward()
    assert "forward" not in vars(wrapped)


def miscompiling(graph, _):
    return lambda *inputs: [output * 1.01 for output in graph(*inputs)]


@pytest.mark.parametrize("isolate", [False, True])
def test_a_bug_of_the_compiler_is_found(isolate):
    report = compare_modules(compiled(model(), miscompiling), model(), X, isolate=isolate)
    assert names(report.failures) == ["(output)"]
    assert "With torch.compile turned off, all is close." in str(report)
    assert str(report).endswith("Compared again as compiled: (output)")

    blockwise = round_the_block(lambda block: compiled(block, miscompiling))(model())
    failures = ["block"] if isolate else ["block", "(output)"]
    assert names(compare_modules(blockwise, model(), X, isolate=isolate).failures) == failures
    assert names(compare_modules(record(blockwise, X), model(), X, isolate=isolate).failures) == failures


def test_nothing_is_compiled_again():
    def counting(graph, _):
        graphs.append(graph)
        return graph

    graphs = []
    wrapped = after_a_run(compiled(model(), counting))
    assert compare_modules(wrapped, model(), X).ok
    after_a_run(wrapped)
    assert len(graphs) == 1


def test_a_compiled_model_with_a_cache_advances_once():
    def step(self, x):
        self.total += x
        return self.total * 1

    expected = nn.Sequential(Function(step)).eval()
    expected[0].register_buffer("total", torch.zeros(4, 8))
    actual = copy.deepcopy(expected)
    assert compare_modules(compiled(actual), expected, X).ok
    assert torch.equal(actual[0].total, X)
    assert torch.equal(expected[0].total, X)


def test_a_submodule_that_is_merely_called_module_keeps_its_name():
    holder = Function(lambda self, x: self.module(x), module=model())
    assert names(compare_modules(holder, holder, X).items)[0] == "module.first"


def test_a_glob_may_spell_out_the_wrapper():
    sides = data_parallel(model(nn.SiLU)), data_parallel(model())
    report = compare_modules(*sides, X, ignore="module.block.act", tolerances={"module.block*": (0, 9)})
    assert [(item.path[0], item.ok) for item in report.items][1:] == [
        ("block.last", True),
        ("block", True),
        ("(output)", False),
    ]


def test_the_prefix_of_peft_goes_with_rename():
    inner = Function(lambda self, x: self.model(x), model=model(nn.SiLU))
    adapted = Function(lambda self, x: self.base_model(x), base_model=inner)
    report = compare_modules(data_parallel(adapted), model(), X, rename={r"^base_model\.model\.": ""})
    first = report.failures[0]
    assert (first.path, first.actual_path) == (("block.act",), ("base_model.model.block.act",))
