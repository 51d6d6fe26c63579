"""Checks an FSDP2 model against a checkpoint, without gathering a tensor.

torchrun --standalone --nproc-per-node=2 examples/sharded_checkpoint.py
"""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from tensorclose import assert_close

dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Linear(256, 64))
checkpoint = {name: tensor.clone() for name, tensor in model.state_dict().items()}
fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))

assert_close(model.state_dict(), checkpoint, collective=True)

# Only the last rank holds this element, yet every rank gets the same error.
checkpoint["0.weight"][200, 7] += 1
try:
    assert_close(model.state_dict(), checkpoint, collective=True)
except AssertionError as error:
    if dist.get_rank() == 0:
        print(error, flush=True)

dist.barrier()
dist.destroy_process_group()
# gloo's threads outlive a group that has had a device mesh. One that lets go of a tensor while Python
# shuts down aborts the process, so leave without shutting down.
os._exit(0)
