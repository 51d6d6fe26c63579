"""The pickle inside a torch file, with torch installed and without."""

import argparse
import collections

import torch

from fuzz.files.forms import Form, as_member, bytes_of, members_of, opcodes_of
from fuzz.files.torch_reference import read_by_torch
from tests.checkpoints.test_torch_files import VALUES, grid
from tests.checkpoints.writers import torch_file

_PICKLE = "seed/data.pkl"
_MORE = {
    "plain": lambda n: [None, True, -1, 2**70, 0.5, "é", b"\xff", bytearray(2), (), frozenset([n]), {n: {}}],
    "state dict": lambda n: collections.OrderedDict(a=(tied := grid(n)), b=[tied, n]),
    "namespace": lambda n: argparse.Namespace(device=torch.device("cuda", n), version=torch.__version__),
    "conjugate": lambda n: torch.complex(grid(0), grid(n)).conj(),
    "negative": lambda n: grid(n).bfloat16()._neg_view(),
    "float4": lambda n: grid(n).byte().view(torch.float4_e2m1fn_x2),
    "bits": lambda n: grid(n).byte().view(torch.bits8),
    "four bits": lambda n: torch.quantize_per_tensor(grid(n), 1.0, 0, torch.quint4x2),
    "meta": lambda n: torch.empty(0, n, device="meta"),
}
# Their pickles are thousands of numbers.
_LONG = ("generator state", "Python's state")
# Without torch, other code reads these.
TWO_WAYS = ("coo", "csr", "bsc", "quantized", "per channel")


def forms():
    for name, make in (VALUES | _MORE).items():
        if name in _LONG:
            continue
        protocols = (2, 5) if name in ("slots", "jagged") else (1, 2, 5)
        archives = [members_of(bytes_of(torch_file, {"w": make(1)}, pickle_protocol=n)) for n in protocols]
        seeds = [members[_PICKLE] for members in archives]
        yield (form := Form(seeds, as_member(archives[0], _PICKLE), read_by_torch, opcodes_of))
        if name in TWO_WAYS:
            yield form._replace(hides_torch=True)
