cdef struct ThreadContext:  # per-thread state during a job
    char* scratch  # aligned to 64 bytes
    bint is_caller


cdef class Job:
    cdef Py_ssize_t task_count, next_task, completed_count
    cdef bint stopped, is_parallel
    cdef const bint* abort_flag  # optional: the job stops once this is set
    cdef double next_poll_time
    cdef object progress, error

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil
    cdef bint should_continue(self, ThreadContext* context) noexcept nogil
    cdef void poll_signals_and_progress(self) noexcept
    cdef void run_pending_tasks(self, ThreadContext* context) noexcept nogil
    cdef int execute(self, Py_ssize_t task_count, size_t scratch_bytes, double cycles) except -1


cdef Py_ssize_t choose_thread_count(double cycles) except -1
