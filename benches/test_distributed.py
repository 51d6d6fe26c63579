"""A sharded state dict on two gloo ranks, beside `full_tensor()` and torch's function."""

from benches import distributed_ranks
from tests.collective.launch import launch


def test_sharded_state_dict(tmp_path, record, remark):
    results, _ = launch(distributed_ranks, 2, tmp_path)
    assert not any("error" in result for result in results.values()), results
    for contender, seconds in results["case_times"].items():
        record("24 DTensors of 1000x1024, 2 ranks", contender, seconds)
    remark(f"Bytes that a rank sends, by rows per DTensor: {results['case_bytes_sent']}")
