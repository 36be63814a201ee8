"""Both worked examples, then a large matrix on every core."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import weuclid as we

DATA = Path(__file__).parents[1] / "tests" / "data"

friends = pd.read_csv(DATA / "friends.csv", index_col="Name")
print("Who is most like Anson?")
print(we.nearest(friends, k=4).to_frame().query("query == 'Anson'").to_string(index=False))

events = pd.read_csv(DATA / "events.csv")
distances = we.distance_to(events, "mean", w={"Familiarity": 10}, exclude=["List", "Event"])
print("\nHow far is each event from the mean, when Familiarity counts ten times?")
print(events.assign(distance=distances, squared=distances**2).to_string(index=False))

rng = np.random.default_rng(0)
rows, weights = rng.random((2000, 100)), rng.random(100)
start = time.perf_counter()
matrix = we.cdist(rows, rows[::-1], w=weights)
print(f"\n{matrix.size:,} distances over 100 columns in {time.perf_counter() - start:.3f} s")
we.show_config()
