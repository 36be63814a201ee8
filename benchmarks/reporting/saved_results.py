"""The JSON file that --json writes and --compare reads."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..harness.runner import Measurement, Result

# By job name: {"weuclid": measurement, "peers": [measurement, ...]}.
SavedResults = dict[str, dict[str, Any]]


def save_results(path: Path, results: list[Result]) -> None:
    saved = {
        result.job.name: {
            "weuclid": asdict(result.weuclid),
            "peers": [asdict(peer) for peer in result.peers],
        }
        for result in results
    }
    path.write_text(json.dumps(saved, indent=1) + "\n")


def load_results(path: Path) -> SavedResults:
    return json.loads(path.read_text())


def attach_saved_times(result: Result, saved: SavedResults) -> Result:
    """Return `result` with weuclid's saved time and the saved peers, if its job was saved."""
    entry = saved.get(result.job.name)
    if entry is None:
        return result
    peers = [Measurement(**peer) for peer in entry["peers"]]
    return replace(result, peers=peers, saved_seconds=entry["weuclid"]["seconds"])
