# Greedy matching in ascending (distance, query, row) order, by a lazy k-way merge of top-k lists.
#
# Equal queries form a class, and so do equal rows. Ties go to the lower index, so the members of a
# class are matched in ascending order, and its "head" is the next one. Each query class has a list
# of its nearest row classes, and an entry in a binary min-heap whose key is a lower bound on its
# next distance. Matching pauses when the list at the top of the heap cannot prove its best row.

cdef enum:
    NO_CANDIDATE = -1  # no available row is within reach of the class
    UNKNOWN_CANDIDATE = -2  # the class needs a new list


cdef struct Candidate:
    double distance
    Py_ssize_t row_class


cdef struct QueryClass:
    Candidate* candidates  # in ascending (distance, row class) order
    Py_ssize_t start, size  # candidates before `start` have no available row
    Py_ssize_t match_count  # over all members
    bint is_complete  # the list omits no row class within reach


cdef struct MatchHeapEntry:
    double distance
    Py_ssize_t query, query_class  # `query` is the head of the class


cdef inline bint is_later(const MatchHeapEntry* a, const MatchHeapEntry* b) noexcept nogil:
    return is_greater(a.distance, a.query, b.distance, b.query)


cdef Py_ssize_t check_classes(
    str name, const Py_ssize_t[::1] members, const Py_ssize_t[::1] offsets
) except -1:
    """Return the class count. No class may be empty."""
    cdef Py_ssize_t class_count = offsets.shape[0] - 1, i
    check_minimum(f"len({name} offsets)", offsets.shape[0], 1)
    check_offsets(f"{name} offsets", offsets, class_count, members.shape[0])
    for i in range(class_count):
        check_minimum("a class's size", offsets[i + 1] - offsets[i], 1)
    return class_count


cdef class GreedyMatcher:
    """Writes matches to `distances` and `indices`, of shape (queries, k).

    `queries` and `rows` are (members, offsets): class c is members[offsets[c]:offsets[c + 1]].
    Members ascend within a class, and classes are ordered by their first members.
    """

    cdef const Py_ssize_t[::1] query_members, query_offsets, row_members, row_offsets
    cdef double[:, ::1] distances
    cdef Py_ssize_t[:, ::1] indices
    cdef Py_ssize_t[::1] head_positions  # per row class, in `row_members`
    cdef uint8_t[::1] available_bytes
    cdef readonly object available  # a mask of the row classes that have an unmatched row
    cdef readonly Py_ssize_t available_count
    cdef QueryClass* classes
    cdef MatchHeapEntry* heap
    cdef Py_ssize_t class_count, heap_size, k

    def __cinit__(
        self, queries, rows, double[:, ::1] distances not None, Py_ssize_t[:, ::1] indices not None
    ):
        self.query_members, self.query_offsets = [array.copy() for array in queries]
        self.row_members, self.row_offsets = [array.copy() for array in rows]
        cdef Py_ssize_t count = check_classes("query", self.query_members, self.query_offsets), i
        cdef cnp.npy_intp row_class_count = check_classes("row", self.row_members, self.row_offsets)
        self.k = indices.shape[1]
        check_minimum("k", self.k, 1)
        check_size("len(distances)", distances.shape[0], indices.shape[0])
        check_size("distances.shape[1]", distances.shape[1], self.k)
        descriptors.check_indices(
            "queries", &self.query_members[0], self.query_members.shape[0], 0, indices.shape[0]
        )
        self.distances = distances
        self.indices = indices
        self.head_positions = self.row_offsets.copy()
        self.available = ~cnp.PyArray_ZEROS(1, &row_class_count, cnp.NPY_BOOL, 0)
        self.available_bytes = self.available.view("u1")
        cnp.PyArray_CLEARFLAGS(self.available, cnp.NPY_ARRAY_WRITEABLE)
        self.available_count = row_class_count
        self.classes = <QueryClass*>PyMem_Malloc(count * sizeof(QueryClass))
        self.heap = <MatchHeapEntry*>PyMem_Malloc(count * sizeof(MatchHeapEntry))
        if self.classes == NULL or self.heap == NULL:
            raise MemoryError(f"cannot allocate the matching state of {count} queries")
        memset(self.classes, 0, count * sizeof(QueryClass))
        self.class_count = count
        self.heap_size = count
        for i in range(count):
            self.heap[i] = MatchHeapEntry(0, self.query_members[self.query_offsets[i]], i)

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.class_count):
            PyMem_Free(self.classes[i].candidates)
        PyMem_Free(self.classes)
        PyMem_Free(self.heap)

    def set_lists(
        self, const Py_ssize_t[::1] query_classes not None,
        const double[:, ::1] distances not None, const Py_ssize_t[:, ::1] row_classes not None
    ):
        """Replace some lists by a top-k result over the available row classes."""
        cdef Py_ssize_t count = query_classes.shape[0], length = row_classes.shape[1], i, j
        cdef QueryClass* state
        check_size("len(row_classes)", row_classes.shape[0], count)
        check_size("len(distances)", distances.shape[0], count)
        check_size("distances.shape[1]", distances.shape[1], length)
        descriptors.check_indices("query_classes", &query_classes[0], count, 0, self.class_count)
        descriptors.check_indices(
            "row_classes", &row_classes[0, 0], count * length, -1, self.available_bytes.shape[0]
        )
        for i in range(count):
            state = self.classes + query_classes[i]
            PyMem_Free(state.candidates)
            state.start = 0
            state.size = 0
            state.candidates = <Candidate*>PyMem_Malloc(length * sizeof(Candidate))
            if state.candidates == NULL:
                raise MemoryError(f"cannot allocate a list of {length} candidates")
            for j in range(length):
                state.candidates[state.size] = Candidate(distances[i, j], row_classes[i, j])
                state.size += row_classes[i, j] >= 0
            state.is_complete = state.size < length or length >= self.available_count

    cdef inline Py_ssize_t get_head_row(self, Py_ssize_t row_class) noexcept nogil:
        return self.row_members[self.head_positions[row_class]]

    cdef inline Py_ssize_t get_first_row(self, Py_ssize_t row_class) noexcept nogil:
        return self.row_members[self.row_offsets[row_class]]

    cdef inline Py_ssize_t count_open_slots(self, Py_ssize_t query_class) noexcept nogil:
        cdef Py_ssize_t size = self.query_offsets[query_class + 1] - self.query_offsets[query_class]
        return size * self.k - self.classes[query_class].match_count

    cdef Py_ssize_t find_best(self, QueryClass* state, double* distance) noexcept nogil:
        """Return the class whose head is the best row; raise `distance` to its lower bound."""
        cdef const Candidate* candidates = state.candidates
        cdef Py_ssize_t last = state.size - 1, best, other, i
        while state.start <= last and not self.available_bytes[candidates[state.start].row_class]:
            state.start += 1
        if state.size:
            distance[0] = max(distance[0], candidates[min(state.start, last)].distance)
        if state.start > last:
            return NO_CANDIDATE if state.is_complete else UNKNOWN_CANDIDATE
        best = candidates[state.start].row_class
        for i in range(state.start + 1, state.size):
            other = candidates[i].row_class
            if (
                candidates[i].distance > distance[0]
                or self.get_first_row(other) > self.get_head_row(best)
            ):
                return best
            if self.available_bytes[other] and self.get_head_row(other) < self.get_head_row(best):
                best = other
        # An unlisted class may tie, but all of its rows follow the first of the last candidate.
        if (
            state.is_complete
            or self.get_head_row(best) <= self.get_first_row(candidates[last].row_class)
        ):
            return best
        return UNKNOWN_CANDIDATE

    cdef void sift_down(self, MatchHeapEntry entry) noexcept nogil:
        """Replace the top of the heap."""
        cdef Py_ssize_t parent = 0, child = 1
        while child < self.heap_size:
            if child + 1 < self.heap_size:
                child += is_later(self.heap + child, self.heap + child + 1)
            if not is_later(&entry, self.heap + child):
                break
            self.heap[parent] = self.heap[child]
            parent = child
            child = 2 * child + 1
        self.heap[parent] = entry

    cdef inline void pop_top(self) noexcept nogil:
        self.heap_size -= 1
        self.sift_down(self.heap[self.heap_size])

    cdef void match_top(self, Py_ssize_t row_class) noexcept nogil:
        """Give the head of `row_class` to the query at the top of the heap."""
        cdef MatchHeapEntry top = self.heap[0]
        cdef QueryClass* state = self.classes + top.query_class
        self.distances[top.query, state.match_count % self.k] = top.distance
        self.indices[top.query, state.match_count % self.k] = self.get_head_row(row_class)
        state.match_count += 1
        self.head_positions[row_class] += 1
        if self.head_positions[row_class] == self.row_offsets[row_class + 1]:
            self.available_bytes[row_class] = False
            self.available_count -= 1
        if self.count_open_slots(top.query_class) == 0:
            self.pop_top()
            return
        top.query = self.query_members[
            self.query_offsets[top.query_class] + state.match_count // self.k
        ]
        self.sift_down(top)

    def match_until_blocked(self):
        """Return None when done. Otherwise the top of the heap needs a new list.

        Returns its class, its open slots, its list's size, and whether the list ends within a tie
        that it must cover.
        """
        cdef MatchHeapEntry top
        cdef QueryClass* state
        cdef Py_ssize_t best
        with nogil:
            while self.heap_size and self.available_count:
                top = self.heap[0]
                best = self.find_best(self.classes + top.query_class, &top.distance)
                if best == NO_CANDIDATE:
                    self.pop_top()
                elif top.distance > self.heap[0].distance:
                    self.sift_down(top)
                elif best == UNKNOWN_CANDIDATE:
                    break
                else:
                    self.match_top(best)
        if self.heap_size == 0 or self.available_count == 0:
            return None
        cdef Py_ssize_t blocked = self.heap[0].query_class
        state = self.classes + blocked
        return blocked, self.count_open_slots(blocked), state.size, state.start < state.size

    cdef bint is_list_too_short(
        self, Py_ssize_t query_class, Py_ssize_t new_length, double* distance
    ) noexcept nogil:
        """Whether the list cannot fill the class's slots, and `new_length` would add to it."""
        cdef QueryClass* state = self.classes + query_class
        cdef Py_ssize_t shortfall = self.count_open_slots(query_class), row_class, i
        if state.is_complete:
            return False
        if self.find_best(state, distance) == UNKNOWN_CANDIDATE:
            return state.start == state.size or state.size < new_length
        if state.size >= new_length:
            return False
        for i in range(state.start, state.size):
            row_class = state.candidates[i].row_class
            shortfall -= self.row_offsets[row_class + 1] - self.head_positions[row_class]
            if shortfall <= 0:
                return False
        return True

    def find_short_lists(self, Py_ssize_t max_count, Py_ssize_t new_length):
        """Return up to `max_count` query classes that need new lists: those that are due first."""
        check_minimum("max_count", max_count, 1)
        cdef cnp.npy_intp size = self.heap_size
        cdef double[::1] keys = cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0)
        result = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INTP, 0)
        cdef Py_ssize_t[::1] classes = result
        cdef Py_ssize_t count = min(size, 1), i
        if count:  # the top is always included
            keys[0] = -1
            classes[0] = self.heap[0].query_class
        with nogil:
            for i in range(1, size):
                keys[count] = self.heap[i].distance
                classes[count] = self.heap[i].query_class
                count += self.is_list_too_short(classes[count], new_length, &keys[count])
            if count > max_count:
                select_entry(&keys[0], &classes[0], count, max_count - 1)
        return result[:min(count, max_count)]
