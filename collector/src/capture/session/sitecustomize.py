"""`cutrace --python-annotate`: Python runs this as it starts. Nothing here may fail the program."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any


def annotate() -> None:
    import ctypes
    import functools
    import gc

    # With PyDLL the GIL is kept, so threads take turns as they do untraced.
    process, pointer = ctypes.PyDLL(None), ctypes.c_void_p
    start, push, pop = (process["__cutrace_python_" + name] for name in ("start", "push", "pop"))
    start.restype = pointer
    domain = pointer(start(ctypes.cast(process["_PyRuntime"], pointer) if hasattr(process, "_PyRuntime") else None))

    def around_collection(phase: str, _: Any) -> None:
        if phase == "start":
            push(domain, b"garbage collection")
        else:
            pop(domain)

    def annotate_torch(torch: Any) -> None:
        # torch.compile cannot follow a call into C.
        is_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)

        def wrap(owner: Any, attribute: str, name: bytes) -> None:
            function = getattr(owner, attribute)

            @functools.wraps(function)
            def in_a_range(*arguments: Any, **keywords: Any) -> Any:
                if is_compiling():
                    return function(*arguments, **keywords)
                push(domain, name)
                try:
                    return function(*arguments, **keywords)
                finally:
                    pop(domain)

            in_a_range.__dict__["cutrace_range"] = name
            setattr(owner, attribute, in_a_range)

        create = torch.optim.Optimizer.__init__

        # Each kind of optimizer has a `step` of its own, and may be defined at any time.
        @functools.wraps(create)
        def create_optimizer(optimizer: Any, *arguments: Any, **keywords: Any) -> None:
            create(optimizer, *arguments, **keywords)
            if not hasattr(type(optimizer).step, "cutrace_range"):
                wrap(type(optimizer), "step", b"optimizer")

        torch.optim.Optimizer.__init__ = create_optimizer
        wrap(torch.autograd, "backward", b"backward")
        wrap(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", b"DataLoader next")
        for fetcher in ("_MapDatasetFetcher", "_IterableDatasetFetcher"):
            wrap(getattr(torch.utils.data._utils.fetch, fetcher), "fetch", b"DataLoader fetch")

    class AfterTorch:
        """Lets the other finders find PyTorch, and annotates it once it has been imported."""

        def find_spec(self, name: str, *rest: Any) -> ModuleSpec | None:
            if name != "torch":
                return None
            finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, *rest) for finder in finders)), None)
            loader: Any = spec and spec.loader
            if hasattr(loader, "get_filename"):
                execute = loader.exec_module

                def execute_and_annotate(module: Any) -> None:
                    del loader.exec_module
                    execute(module)
                    attempt(lambda: annotate_torch(module))

                loader.exec_module = execute_and_annotate
            return spec

    gc.callbacks.append(around_collection)
    sys.meta_path.insert(0, AfterTorch())


def attempt(work: Callable[[], None]) -> None:
    try:
        work()
    except Exception as error:
        sys.stderr.write(f"cutrace: --python-annotate left this process's ranges out: {error!r}\n")


def run_the_programs_own() -> None:
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        # The import that runs us expects to find a module of this name.
        sys.modules.setdefault(__name__, ours)


sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
attempt(annotate)
run_the_programs_own()
