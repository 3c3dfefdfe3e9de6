import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax  # noqa: E402

assert jax.default_backend() == "gpu"
values = jax.numpy.arange(4096.0).reshape(64, 64) / 4096
print(f"{jax.jit(lambda x: jax.numpy.tanh(x * 2 + 1).sum())(values):.2f}")
