"""Files with which the fuzzer got something other than a right answer or a foreseen line of trouble."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from onnx import AttributeProto, helper

from tests.checkpoints.writers import torch_file


def onnx_with_a_mistyped_constant(path):
    node = helper.make_node("Constant", [], ["sizes"], value_ints=[1, 2])
    node.attribute[0].type = AttributeProto.UNDEFINED
    Path(path).write_bytes(helper.make_model(helper.make_graph([node], "graph", [], [])).SerializeToString())


def zero_point_out_of_range(path):
    torch_file(torch._make_per_tensor_quantized_tensor(torch.ones(2, dtype=torch.uint8), 1.0, 256), path)


def float_zero_points_beside_32_bits(path):
    integers = torch.ones(2, dtype=torch.int32)
    torch_file(torch._make_per_channel_quantized_tensor(integers, torch.ones(2), torch.ones(2), 0), path)


def nameless_member(path):
    with zipfile.ZipFile(torch_file({}, path), "a") as archive:
        # `zipfile` ends a name at a null character as it reads, and as it makes a ZipInfo.
        (member := zipfile.ZipInfo("?")).filename = "\0"
        archive.writestr(member, b"")


def characters_past_unicode(path):
    with open(path, "wb") as file:
        np.save(file, np.array([65, 0x110000], ">u4").view(">U2"))


CAUSES = {
    nameless_member: "a member of the zip archive has no name",
    characters_past_unicode: "its strings or times are invalid",
    onnx_with_a_mistyped_constant: "the constant sizes is not of the type that it names",
    zero_point_out_of_range: "zero points do not fit its dtype",
    float_zero_points_beside_32_bits: "zero points do not fit its dtype",
}


@pytest.mark.parametrize("write", CAUSES, ids=lambda write: write.__name__)
def test_the_cause_is_named(write, trouble):
    write("bad")
    assert CAUSES[write] in trouble("bad", "bad")
