import torch

from shieldbench_plugins.numerics._adam import adam, shared_parameter
from shieldbench_plugins.numerics.network import Network


def test_the_short_way_to_the_kernel_gives_torchs_own_steps(rng):
    ours = Network.random(rng, (3, 8, 2))
    theirs = ours.copy()
    optimizers = (
        adam(shared_parameter(ours), 0.01, 0.1),
        torch.optim.AdamW([shared_parameter(theirs)], lr=0.01, weight_decay=0.1, fused=True),
    )
    for step in range(1, 6):
        ours.gradient.weights[:] = theirs.gradient.weights[:] = rng.normal(size=len(ours.weights))
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 0.01 / step
            optimizer.step()
        assert (ours.weights == theirs.weights).all()
