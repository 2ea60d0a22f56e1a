"""One of two processes that share a training step: `two_processes.py PORT RANK`."""

import json
import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import poolnn


@jax.jit
def step(weights, x):
    def loss(weights):
        return (poolnn.GlobalAvgPool2d()(poolnn.MaxPool2d(3, 2, "same")(x @ weights)) ** 2).mean()

    return weights - 0.1 * jax.grad(loss)(weights)


port, rank = map(int, sys.argv[1:])
address = f"127.0.0.1:{port}"
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
rng = np.random.default_rng(0)
weights, x = rng.standard_normal((3, 4), "float32"), rng.standard_normal((4, 8, 8, 3), "float32")
by_batch = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))
shared = jax.make_array_from_process_local_data(by_batch, np.split(x, 2)[rank])
together = step(weights, shared).addressable_data(0)
print(json.dumps({"together": together.tolist(), "alone": step(weights, x).tolist()}))
