"""Stands in for a PyTorch whose private interface is not as we expect. Copied to torch.py, it has no libtorch."""

from unittest.mock import Mock

__version__, float64 = "9.0.0", None
autograd, optim, serialization, utils = Mock(), Mock(Optimizer=type("Optimizer", (), {})), Mock(), Mock()


class Module:
    def __call__(self):
        return 42


def empty(*_, **__):
    return Mock(_cdata=1)


nn = Mock(Module=Module)
