"""Real data: scikit-learn's tables, image patches, and cached sentence embeddings."""

import math
import os
import random
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import sklearn.datasets
from numpy.lib.stride_tricks import sliding_window_view

from .synthetic import Shape

CHANNEL_COUNT = 3

MODEL_NAME = "Xenova/all-MiniLM-L6-v2"
EMBEDDING_COLUMN_COUNT = 384
# 20,000 rows and 1,000 queries, each rounded up to a prime, with no sentence repeated.
SENTENCE_COUNT = 21_020
SENTENCE_PACKAGES = ("numpy", "scipy", "sklearn", "pandas", "matplotlib", "polars", "dask", "torch")
# 6 to 20 words of prose, from a capital letter to a full stop, with no code or markup.
SENTENCE_PATTERN = re.compile(r"[A-Z][a-z]*(?:,? [A-Za-z0-9'-]{1,20}){5,19}\.")
# Sentences per model call. A batch has one token count, so it needs no padding.
BATCH_SIZE = 32


def sample_dataset(name: str, rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return shuffled rows of the table that `sklearn.datasets.load_<name>` loads."""
    return _sample_rows(_load_dataset(name), shape[0], rng)


def sample_embeddings(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return shuffled sentence embeddings."""
    return _sample_rows(load_embeddings(), shape[0], rng)


def sample_patches(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return square RGB patches of scikit-learn's two photographs, one uint8 row per patch.

    The patch is the smallest square with at least `shape[1]` values; the rest are dropped.
    """
    row_count, column_count = shape
    side = math.ceil(math.sqrt(column_count / CHANNEL_COUNT))
    windows = sliding_window_view(_load_images(), (side, side), axis=(1, 2))
    windows = np.moveaxis(windows, 3, -1)  # (image, top, left, y, x, channel)
    position_count = math.prod(windows.shape[:3])
    positions = rng.choice(position_count, row_count, replace=row_count > position_count)
    patches = windows[np.unravel_index(positions, windows.shape[:3])]
    return np.ascontiguousarray(patches.reshape(row_count, -1)[:, :column_count])


@cache
def load_embeddings() -> np.ndarray:
    """Return float32 unit vectors of shape (SENTENCE_COUNT, EMBEDDING_COLUMN_COUNT).

    The first call downloads the model and runs it for a few minutes. Later calls read the cache.
    """
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weuclid"
    path = cache_directory / f"all-MiniLM-L6-v2-{SENTENCE_COUNT}.npy"
    if not path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(f".{os.getpid()}.npy")
        np.save(temporary_path, _embed_sentences(_collect_sentences()))
        temporary_path.replace(path)
    return np.load(path)


def _sample_rows(values: np.ndarray, row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `row_count` shuffled rows, which repeat only if `values` has fewer."""
    return values[np.resize(rng.permutation(len(values)), row_count)]


@cache
def _load_dataset(name: str) -> np.ndarray:
    return getattr(sklearn.datasets, f"load_{name}")().data


@cache
def _load_images() -> np.ndarray:
    return np.stack(sklearn.datasets.load_sample_images().images)


def _collect_sentences() -> list[str]:
    """Return SENTENCE_COUNT distinct sentences from the docstrings of installed packages."""
    sentences = {}
    for package in SENTENCE_PACKAGES:
        for path in sorted(Path(find_spec(package).origin).parent.rglob("*.py")):
            source = path.read_text(encoding="utf-8", errors="replace")
            for docstring in re.findall(r'"""(.*?)"""', source, re.DOTALL):
                for sentence in SENTENCE_PATTERN.findall(" ".join(docstring.split())):
                    sentences.setdefault(sentence.lower(), sentence)  # The model ignores case.
    return random.Random(0).sample(list(sentences.values()), SENTENCE_COUNT)


def _embed_sentences(sentences: list[str]) -> np.ndarray:
    """Return the normalized mean of each sentence's token embeddings."""
    # These are slow to import, and only a cache miss needs them.
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL_NAME, "tokenizer.json"))
    tokenizer.padding = None
    compiled_tokenizer = tokenizer.compile()
    token_ids = [compiled_tokenizer.encode(sentence).ids for sentence in sentences]
    token_counts = np.array([len(ids) for ids in token_ids])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL_NAME, "onnx/model.onnx"), options)

    embeddings = np.empty((len(sentences), EMBEDDING_COLUMN_COUNT), dtype=np.float32)
    for token_count in np.unique(token_counts):
        indices = np.flatnonzero(token_counts == token_count)
        for batch in np.array_split(indices, math.ceil(len(indices) / BATCH_SIZE)):
            ids = np.array([token_ids[index] for index in batch], dtype=np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            embeddings[batch] = session.run(None, inputs)[0].mean(axis=1)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
