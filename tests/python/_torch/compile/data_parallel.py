"""Trains a compiled model in two processes, and compares with eager on both halves of each batch.

Each process prints "trained" if all is well. The argument is a file through which they meet.
"""

import copy
import os
import sys
import warnings

import torch
import torch._dynamo  # Imported before the fork, so that only one process pays for it.
from torch import distributed, nn

import tilewright as tw


class Model(nn.Sequential):
    def forward(self, x):  # Under DDP, Dynamo compiles no `forward` of PyTorch's own.
        return self[2](self[1](self[0](x)))


def train(rank, rendezvous):
    warnings.simplefilter("error", tw.UnsupportedWarning)
    distributed.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = Model(nn.Linear(4, 520), nn.Tanh(), nn.Linear(520, 520, bias=False))
    twin, hooked = copy.deepcopy(model), []
    model[0].bias.register_post_accumulate_grad_hook(hooked.append)
    # The last weight fills a bucket, so Dynamo splits the graph there, and its reduction overlaps
    # the rest of the backward.
    parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    fast = torch.compile(parallel, backend="tilewright")
    optimisers = [torch.optim.SGD(it.parameters(), 0.1) for it in (model, twin)]
    for x in torch.randn(3, 2, 5, 4):
        loss = fast(x[rank]).square().mean()
        with tw.profile() as profile:
            loss.backward()
        assert profile.kernels
        twin(x).square().mean().backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert len(hooked) == 3
    distributed.destroy_process_group()
    print("trained", flush=True)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.start_processes(train, (sys.argv[1],), 2, start_method="fork")
