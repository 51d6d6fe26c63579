"""Time and peak device memory on a CUDA device, beside torch."""

import pytest
import torch

from benches.contenders import CONTENDERS
from benches.inputs import close_pair

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.mark.parametrize("contender", ["tensorclose", "torch"])
@pytest.mark.parametrize("variant", ["passing", "failing", "transposed"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("power", [4, 16, 22, 26, 28])
def test_cuda(power, dtype, variant, contender, timed, remark):
    actual, expected = (
        tensor.cuda() for tensor in close_pair(2 ** (power // 2), 2 ** (power // 2), dtype=dtype)
    )
    actual = {"failing": actual + 1, "transposed": actual.t().contiguous().t()}.get(variant, actual)
    case = f"CUDA 2^{power} {dtype}, {variant}"
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    # Both contenders end by reading a verdict, so the device has finished when they return.
    assert timed(case, contender, CONTENDERS[contender](actual, expected)) == (variant != "failing")
    remark(f"{case}, {contender}: peak of {(torch.cuda.max_memory_allocated() - before) / 2**20:.0f} MiB")
