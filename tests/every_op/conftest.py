import pytest

import poolnn


@pytest.fixture(params=["linen", "nnx"])
def module(request):
    """Where the layers are. NNX loads only here, so the rest runs on a JAX that it cannot use."""
    return poolnn.nnx if request.param == "nnx" else poolnn
