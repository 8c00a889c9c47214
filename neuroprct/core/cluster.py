"""Work on a Dask cluster, where joblib has been pointed at one."""

from __future__ import annotations

import io
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib.parallel import get_active_backend


class Cluster:
    """Runs closures on the workers of a Dask client. The feature matrix is sent to each worker once.

    joblib's own dispatch would keep the matrix on one worker, and lose the run with that worker. It also
    cannot find an array inside a closure, so tasks are pickled here with a placeholder for it.
    """

    def __init__(self, client: Any, matrix: Any) -> None:
        self.client, self.matrix = client, matrix
        client.wait_for_workers(1)
        self.size: int = sum(client.nthreads().values())
        self._copies = client.scatter(matrix, broadcast=True, hash=False)

    @classmethod
    def configured(cls, matrix: Any) -> Cluster | None:
        """The cluster of `joblib.parallel_config(backend="dask")`, if that is in force."""
        client = getattr(get_active_backend()[0], "client", None)
        return None if client is None else cls(client, matrix)

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        waiting: deque[Any] = deque()
        try:
            for item in items:
                task = _pack((function, item), self.matrix)
                waiting.append(self.client.submit(_work, task, self._copies, pure=False))
                if len(waiting) > 4 * self.size:
                    yield _unpack(waiting.popleft().result(), self.matrix)
            while waiting:
                yield _unpack(waiting.popleft().result(), self.matrix)
        finally:
            self.client.cancel(list(waiting))


def _work(task: bytes, matrix: Any) -> bytes:
    function, item = _unpack(task, matrix)
    return _pack(function(item), matrix)


def _pack(value: Any, matrix: Any) -> bytes:
    import cloudpickle  # comes with Dask

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, candidate: Any) -> str | None:
            return "matrix" if candidate is matrix else None

    packed = io.BytesIO()
    Packer(packed).dump(value)
    return packed.getvalue()


def _unpack(packed: bytes, matrix: Any) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return matrix

    return Unpacker(io.BytesIO(packed)).load()
