"""Deduplication of observations, so that an encoder processes each only once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from conspec_envs.compilation import compile_kernel

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


class RowSet:
    """A set of equally shaped CPU tensors, numbered in order of insertion. It is a hash table with linear probing.

    Args:
        example: A batch (N, ...) with the rows' shape and dtype.
        capacity: The number of rows that fit, including all those of the batch being inserted.
    """

    def __init__(self, example: Tensor, capacity: int) -> None:
        self.count = 0
        self._shape, self._dtype = example.shape[1:], example.dtype
        self._rows = np.empty((capacity, self._shape.numel() * example.element_size()), np.uint8)
        self._hashes = np.empty(capacity, np.uint32)
        self._table = _build_table(self._hashes, 0)

    @property
    def capacity(self) -> int:
        return len(self._rows)

    def insert(self, rows: Tensor) -> np.ndarray:
        """Add the new ones among `rows` (N, ...), and return each row's number (N,)."""
        if self.count + len(rows) > self.capacity or (rows.shape[1:], rows.dtype) != (self._shape, self._dtype):
            raise ValueError(f"cannot insert {rows.dtype} {tuple(rows.shape)} into a set of {tuple(self._shape)} rows")
        row_bytes = np.ascontiguousarray(rows.numpy()).reshape(len(rows), self._shape.numel()).view(np.uint8)
        self.count, index = _insert_rows(row_bytes, self._rows, self._hashes, self._table, self.count)
        return index

    def get_rows(self, index: np.ndarray | None = None) -> Tensor:
        """Return a copy (N, ...) of the rows numbered `index` (N,). Without `index`, return a view of all rows."""
        rows = self._rows[: self.count] if index is None else self._rows.take(index, 0)
        return torch.from_numpy(rows).view(self._dtype).view(len(rows), *self._shape)

    def compact(self, is_kept: np.ndarray, capacity: int) -> np.ndarray:
        """Keep the rows where `is_kept` (count,) is true, and set the `capacity`. Return their new numbers (count,).

        Views from `get_rows` become invalid: the rows are moved and reallocated in place, to limit the peak memory.
        """
        self.count = _remove_rows(self._rows, self._hashes, is_kept)
        self._rows.resize((capacity, self._rows.shape[1]), refcheck=False)
        self._hashes.resize(capacity, refcheck=False)
        self._table = _build_table(self._hashes, self.count)
        return np.cumsum(is_kept) - 1


def deduplicate_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the unique `rows` (N, ...) in order of appearance, and an index (N,) with `rows == unique[index]`.

    `torch.unique(dim=0)` sorts, which costs more than the encoding that it saves. Rows on a GPU are returned unchanged,
    to avoid a synchronisation.
    """
    if rows.is_cuda:
        return rows, torch.arange(len(rows), device=rows.device)
    row_set = RowSet(rows, len(rows))
    index = row_set.insert(rows)
    return row_set.get_rows(), torch.from_numpy(index)


def deduplicate_steps(observations: Tensor) -> tuple[Tensor, Tensor]:
    """Return the unique ones (N, ...) of `observations` (T, B, ...), and each step's index (T, B) into them."""
    unique_observations, index = deduplicate_rows(observations.flatten(0, 1))
    return unique_observations, index.view(observations.shape[:2])


def select_episodes(observations: Tensor, index: Tensor, episodes: Tensor) -> tuple[Tensor, Tensor]:
    """Restrict the result of `deduplicate_steps` to the batch indices `episodes` (E,). On a GPU, N becomes T * E."""
    if index.is_cuda:
        return deduplicate_steps(observations[index[:, episodes]])
    steps = index.numpy().take(episodes.numpy(), 1)
    rows, new_index = deduplicate_indices(steps.ravel(), observations.shape[0])
    return torch.from_numpy(observations.numpy().take(rows, 0)), torch.from_numpy(new_index.reshape(steps.shape))


def encode_deduplicated(encoder: Callable[[Tensor], Tensor], observations: Tensor, device: torch.device) -> Tensor:
    """Map `observations` (T, B, ...) to embeddings (T, B, width) on `device`."""
    unique_observations, index = deduplicate_steps(observations)
    embeddings = encoder(unique_observations.to(device))
    return embeddings.index_select(0, index.flatten().to(device)).unflatten(0, index.shape)


@compile_kernel()
def deduplicate_indices(indices: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """Like `deduplicate_rows`, for int64 `indices` (N,) from 0 up to but excluding `bound`."""
    positions = np.full(bound, -1, np.int32)
    unique_indices, inverse = np.empty(min(bound, len(indices)), np.int64), np.empty(len(indices), np.int64)
    count = 0
    for position, index in enumerate(indices):
        if positions[index] < 0:
            positions[index], unique_indices[count] = count, index
            count += 1
        inverse[position] = positions[index]
    return unique_indices[:count], inverse


@compile_kernel()
def _find_first_slot(row_hash: np.uint32, table_size: int) -> np.uint64:
    return ((np.uint64(row_hash) * HASH_MULTIPLIER) >> np.uint64(32)) & np.uint64(table_size - 1)


@compile_kernel()
def _build_table(hashes: np.ndarray, count: int) -> np.ndarray:
    """Return a table of row numbers that holds the first `count` rows, and is at most half full with all `hashes`."""
    table = np.full(1 << (int(np.log2(len(hashes) + 1)) + 2), -1, np.int32)
    for row in range(count):
        slot = np.int64(_find_first_slot(hashes[row], len(table)))
        while table[slot] >= 0:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = row
    return table


@compile_kernel()
def _insert_rows(
    rows: np.ndarray, stored_rows: np.ndarray, hashes: np.ndarray, table: np.ndarray, count: int
) -> tuple[int, np.ndarray]:
    row_count, row_bytes = rows.shape
    index = np.empty(row_count, np.int64)
    factors = np.empty(row_bytes, np.uint32)
    state = HASH_MULTIPLIER
    for column in range(row_bytes):
        state = (state ^ (state >> np.uint64(29))) * HASH_MULTIPLIER
        factors[column] = (state >> np.uint64(32)) | np.uint64(1)
    for row in range(row_count):
        row_hash = np.uint32(0)
        for column in range(row_bytes):
            row_hash = np.uint32(row_hash + factors[column] * rows[row, column])
        slot = np.int64(_find_first_slot(row_hash, len(table)))
        while table[slot] >= 0:
            if hashes[table[slot]] == row_hash:
                other_row, difference = np.uint64(table[slot]), np.uint8(0)
                for column in range(row_bytes):
                    difference = np.uint8(difference | (rows[row, column] ^ stored_rows[other_row, column]))
                if not difference:
                    break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], hashes[count] = count, row_hash
            for column in range(row_bytes):
                stored_rows[np.uint64(count), column] = rows[row, column]
            count += 1
        index[row] = table[slot]
    return count, index


@compile_kernel()
def _remove_rows(rows: np.ndarray, hashes: np.ndarray, is_kept: np.ndarray) -> int:
    count = 0
    for row in range(len(is_kept)):
        if is_kept[row]:
            if count < row:
                hashes[count] = hashes[row]
                for column in range(rows.shape[1]):
                    rows[np.uint64(count), column] = rows[row, column]
            count += 1
    return count
