from typing import Any

def compute_broadcast_distances(
    u: Any, v: Any, w: Any, *, squared: bool = False, is_variance: bool = False
) -> Any: ...
