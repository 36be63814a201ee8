"""Hash tables that map distinct keys to 0, 1, 2, ... in order of first appearance.

Open addressing with linear probing. A block of keys is first looked up in parallel, with the table
read-only; the absent keys are then inserted in order, so indices do not depend on the thread count.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawRealloc
from cpython.object cimport Py_EQ, PyObject_RichCompareBool
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from weuclid._runtime.weuclid_pool cimport Job, ThreadContext

cnp.import_array()

cdef enum:
    INITIAL_CAPACITY = 64  # slots; a power of two that is cheap to zero in a small call
    # Slots. Up to this capacity (512 kB) the load factor is at most 1/8, which avoids most branch
    # mispredictions; above it cache misses dominate, and the load factor is at most 1/2.
    MAX_SPARSE_CAPACITY = 1 << 15
    WARM_UP_KEYS = 2048  # keys inserted into an empty table before the first parallel lookup
    TASK_KEYS = 2048  # keys per lookup task: about 10 us, well above the cost of dispatch
    LOOKUP_CYCLES = 12  # cycles per key, to choose the thread count
    REHASH_POLL_SLOTS = 1 << 16  # slots moved between signal checks: a few ms with page faults


cdef struct Slot:
    uint64_t hash_value
    Py_ssize_t entry  # the key's index plus 1; 0 in an empty slot


cdef struct KeyBlock:
    const char* data
    const int64_t* offsets  # key i is data[offsets[i]:offsets[i + 1]]; NULL for 64-bit integers
    Py_ssize_t count


cdef inline uint64_t mix_bits(uint64_t bits) noexcept nogil:
    """A bijective hash, so two integers with equal hashes are equal."""
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL
    return bits ^ bits >> 32


cdef inline uint64_t hash_bytes(const char* data, Py_ssize_t size) noexcept nogil:
    cdef uint64_t state = mix_bits(size)
    cdef uint64_t word = 0
    cdef Py_ssize_t i
    if size < 8:
        for i in range(size):
            word = word << 8 | <uint8_t>data[i]
        return mix_bits(state ^ word)
    for i in range((size - 1) // 8):
        memcpy(&word, data + 8 * i, 8)
        state = (state ^ word) * 0x9E3779B97F4A7C15ULL
        state ^= state >> 32
    memcpy(&word, data + size - 8, 8)
    return mix_bits(state ^ word)


cdef inline uint64_t hash_key(const KeyBlock* keys, Py_ssize_t i) noexcept nogil:
    cdef uint64_t word
    if keys.offsets != NULL:
        return hash_bytes(keys.data + keys.offsets[i], keys.offsets[i + 1] - keys.offsets[i])
    memcpy(&word, keys.data + 8 * i, 8)
    return mix_bits(word)


cdef cnp.ndarray allocate_indices(cnp.npy_intp count):
    return cnp.PyArray_EMPTY(1, &count, cnp.NPY_INTP, 0)


cdef class HashTable:
    """Distinct keys of one type: 64-bit integers, byte strings or Python objects."""

    cdef Slot* slots
    cdef Py_ssize_t capacity  # a power of two
    cdef readonly Py_ssize_t key_count
    cdef str key_type
    # Byte strings are stored as records of a size and the bytes; `record_offsets` is per key.
    cdef char* records
    cdef Py_ssize_t* record_offsets
    cdef Py_ssize_t records_size, records_capacity
    cdef readonly list objects  # the distinct objects, by index

    def __cinit__(self):
        self.objects = []

    def __dealloc__(self):
        PyMem_RawFree(self.slots)
        PyMem_RawFree(self.records)
        PyMem_RawFree(self.record_offsets)

    cdef int set_key_type(self, str key_type) except -1:
        if self.key_type is None:
            self.rehash(INITIAL_CAPACITY, key_type == "bytes")
            self.key_type = key_type
        elif self.key_type != key_type:
            raise TypeError(f"the table has keys of type {self.key_type}, got {key_type}")
        return 0

    cdef int rehash(self, Py_ssize_t capacity, bint has_records) except -1:
        """Move the keys to `capacity` slots. The table stays valid if this is interrupted."""
        cdef Py_ssize_t i, position
        cdef void* record_offsets
        if has_records:
            record_offsets = PyMem_RawRealloc(self.record_offsets, capacity * sizeof(Py_ssize_t))
            if record_offsets == NULL:
                raise MemoryError(f"cannot allocate a hash table of {capacity:,} slots")
            self.record_offsets = <Py_ssize_t*>record_offsets
        cdef Slot* slots = <Slot*>PyMem_RawCalloc(capacity, sizeof(Slot))
        if slots == NULL:
            raise MemoryError(f"cannot allocate a hash table of {capacity:,} slots")
        try:
            for i in range(self.capacity):
                if i % REHASH_POLL_SLOTS == 0:
                    PyErr_CheckSignals()
                if self.slots[i].entry:
                    position = self.slots[i].hash_value & (capacity - 1)
                    while slots[position].entry:
                        position = (position + 1) & (capacity - 1)
                    slots[position] = self.slots[i]
            self.slots, slots = slots, self.slots
            self.capacity = capacity
        finally:
            PyMem_RawFree(slots)
        return 0

    cdef Py_ssize_t occupy_slot(self, Slot* slot, uint64_t hash_value) except -1:
        """Assign the next index to an empty slot and return it. This invalidates `slot`."""
        self.key_count += 1
        slot[0] = Slot(hash_value, self.key_count)
        if self.key_count * (8 if self.capacity < MAX_SPARSE_CAPACITY else 2) > self.capacity:
            self.rehash(2 * self.capacity, self.record_offsets != NULL)
        return self.key_count - 1

    cdef int append_record(self, const char* data, Py_ssize_t size) except -1:
        cdef Py_ssize_t required = self.records_size + sizeof(size) + size
        cdef void* records
        if required > self.records_capacity:
            records = PyMem_RawRealloc(self.records, 2 * required)
            if records == NULL:
                raise MemoryError(f"cannot allocate {2 * required:,} bytes for distinct labels")
            self.records = <char*>records
            self.records_capacity = 2 * required
        memcpy(self.records + self.records_size, &size, sizeof(size))
        memcpy(self.records + self.records_size + sizeof(size), data, size)
        self.record_offsets[self.key_count] = self.records_size
        self.records_size = required
        return 0

    cdef int insert_absent_keys(
        self, const KeyBlock* keys, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* indices
    ) except -1:
        """Replace each -1 in indices[start:stop] with the index of its key."""
        cdef Py_ssize_t i
        cdef uint64_t hash_value
        cdef Slot* slot
        for i in range(start, stop):
            if indices[i] >= 0:
                continue
            hash_value = hash_key(keys, i)
            slot = find_slot(self, keys, i, hash_value)
            if slot.entry:
                indices[i] = slot.entry - 1
                continue
            if keys.offsets != NULL:
                self.append_record(
                    keys.data + keys.offsets[i], keys.offsets[i + 1] - keys.offsets[i]
                )
            indices[i] = self.occupy_slot(slot, hash_value)
        return 0

    cdef cnp.ndarray encode_block(self, KeyBlock keys):
        cdef cnp.ndarray result = allocate_indices(keys.count)
        cdef Py_ssize_t* indices = <Py_ssize_t*>cnp.PyArray_DATA(result)
        cdef Py_ssize_t i, start = 0
        cdef LookupJob job
        if self.key_count == 0:
            start = min(keys.count, <Py_ssize_t>WARM_UP_KEYS)
            for i in range(start):
                indices[i] = -1
            self.insert_absent_keys(&keys, 0, start, indices)
        if start < keys.count:
            job = LookupJob.__new__(LookupJob)
            job.table = self
            job.keys = keys
            job.start = start
            job.indices = indices
            job.execute(
                (keys.count - start - 1) // TASK_KEYS + 1, 0,
                <double>LOOKUP_CYCLES * (keys.count - start)
            )
            if job.found_absent_key:
                self.insert_absent_keys(&keys, start, keys.count, indices)
        return result

    def encode_integers(self, const int64_t[::1] keys not None):
        """Return the index of each key, inserting new keys."""
        self.set_key_type("int64")
        return self.encode_block(KeyBlock(<const char*>&keys[0], NULL, keys.shape[0]))

    def encode_bytes(self, const uint8_t[::1] data not None, const int64_t[::1] offsets not None):
        """Return the index of each ``data[offsets[i]:offsets[i + 1]]``, inserting new keys."""
        cdef Py_ssize_t i, count = offsets.shape[0] - 1
        cdef bint is_decreasing = False
        for i in range(count):
            is_decreasing |= offsets[i + 1] < offsets[i]
        if count < 0 or is_decreasing or offsets[0] < 0 or offsets[count] > data.shape[0]:
            raise ValueError(f"offsets must be non-empty, sorted and in [0, {data.shape[0]}]")
        self.set_key_type("bytes")
        cdef const char* pointer = b""  # never NULL, which memcmp does not accept
        if data.shape[0]:
            pointer = <const char*>&data[0]
        return self.encode_block(KeyBlock(pointer, &offsets[0], count))

    def encode_objects(self, list keys not None):
        """Return the index of each key, inserting new keys. Keys compare as in a dict."""
        cdef Py_ssize_t i, position, count = len(keys)
        cdef cnp.ndarray result = allocate_indices(count)
        cdef Py_ssize_t* indices = <Py_ssize_t*>cnp.PyArray_DATA(result)
        cdef uint64_t hash_value
        cdef Slot* slot
        self.set_key_type("object")
        for i in range(count):
            key = keys[i]
            hash_value = mix_bits(<uint64_t>hash(key))
            position = hash_value & (self.capacity - 1)
            slot = self.slots + position
            while slot.entry and not (
                slot.hash_value == hash_value
                and PyObject_RichCompareBool(self.objects[slot.entry - 1], key, Py_EQ)
            ):
                position = (position + 1) & (self.capacity - 1)
                slot = self.slots + position
            if slot.entry:
                indices[i] = slot.entry - 1
            else:
                self.objects.append(key)
                indices[i] = self.occupy_slot(slot, hash_value)
        return result


cdef inline bint matches_record(
    HashTable table, Py_ssize_t index, const KeyBlock* keys, Py_ssize_t i
) noexcept nogil:
    cdef const char* record = table.records + table.record_offsets[index]
    cdef Py_ssize_t size
    memcpy(&size, record, sizeof(size))
    return (
        size == keys.offsets[i + 1] - keys.offsets[i]
        and memcmp(record + sizeof(size), keys.data + keys.offsets[i], size) == 0
    )


cdef inline Slot* find_slot(
    HashTable table, const KeyBlock* keys, Py_ssize_t i, uint64_t hash_value
) noexcept nogil:
    """The slot that holds key i, or the empty slot where it belongs."""
    cdef Py_ssize_t position = hash_value & (table.capacity - 1)
    cdef Slot* slot = table.slots + position
    while slot.entry and not (
        slot.hash_value == hash_value
        and (keys.offsets == NULL or matches_record(table, slot.entry - 1, keys, i))
    ):
        position = (position + 1) & (table.capacity - 1)
        slot = table.slots + position
    return slot


cdef class LookupJob(Job):
    """Writes the index of each key from `start` on, or -1 if the table lacks it."""

    cdef HashTable table
    cdef KeyBlock keys
    cdef Py_ssize_t start
    cdef Py_ssize_t* indices
    cdef bint found_absent_key

    cdef void run_task(self, Py_ssize_t task, ThreadContext* _context) noexcept nogil:
        cdef KeyBlock keys = self.keys
        cdef Py_ssize_t first = self.start + task * TASK_KEYS
        cdef Py_ssize_t i, index, sign_bits = 0
        for i in range(first, min(first + TASK_KEYS, keys.count)):
            index = find_slot(self.table, &keys, i, hash_key(&keys, i)).entry - 1
            self.indices[i] = index
            sign_bits |= index
        if sign_bits < 0:
            self.found_absent_key = True
