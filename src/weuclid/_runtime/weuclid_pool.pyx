"""A fork-join thread pool with dynamic scheduling of indexed tasks.

The calling thread and the idle workers take a job's task indices from one shared counter.
Workers never call Python. threadpoolctl finds this module by its file name.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.time cimport perf_counter
from libc.stdlib cimport calloc, free

import os
from contextvars import ContextVar


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    int PyThread_acquire_lock(PyThread_type_lock lock, int wait)
    void PyThread_release_lock(PyThread_type_lock lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int interrupt)
    void PyThread_free_lock(PyThread_type_lock lock)
    unsigned long PYTHREAD_INVALID_THREAD_ID


cdef double CYCLES_PER_THREAD = 100_000  # less work per thread costs more to dispatch than it saves
cdef double SPIN_SECONDS = 200e-6  # calls come in bursts, and waking a blocked thread is slow
cdef double POLL_SECONDS = 0.04  # between signal checks; Ctrl-C must take effect within 0.2 s
cdef long long JOIN_POLL_MICROSECONDS = 10_000  # a caller that waits for workers still polls
cdef Py_ssize_t MAX_SCRATCH_BYTES = 24 << 20  # of all threads; part of the 64 MB memory allowance

cdef enum:
    CACHE_LINE_BYTES = 64


cdef struct Worker:
    PyThread_type_lock wake  # released by the caller to start the worker
    PyThread_type_lock done  # released by the worker when no task is pending
    void* job
    ThreadContext context
    Worker* next


cdef PyThread_type_lock mutex  # guards the variables below and every job's task counters
cdef Worker* idle_workers
cdef Py_ssize_t worker_count
cdef Py_ssize_t max_threads = 1

cdef bint is_profiling = False
cdef list profile_records = []

# Caps the threads of calls in the current context, below `max_threads`; 0 for no cap.
context_thread_limit = ContextVar("weuclid_thread_limit", default=0)


def get_max_threads():
    return max_threads


def set_max_threads(Py_ssize_t threads):
    global max_threads
    if threads < 1:
        raise ValueError(f"the number of threads must be at least 1, not {threads}")
    max_threads = threads


def start_profile():
    """Discard earlier records and record each `Job.execute` from now on, in every thread.

    Jobs are then split into tasks for the thread limit as usual, but run on one thread.
    """
    global is_profiling
    profile_records.clear()
    is_profiling = True


def stop_profile():
    """Return (wall seconds, task count) of each job since `start_profile`, in completion order."""
    global is_profiling
    is_profiling = False
    records = profile_records.copy()
    profile_records.clear()
    return records


def _reset_pool():
    global mutex, idle_workers, worker_count
    mutex = PyThread_allocate_lock()
    idle_workers = NULL
    worker_count = 0
    if mutex == NULL:
        raise MemoryError


_reset_pool()
if os.name == "posix":
    os.register_at_fork(after_in_child=_reset_pool)


cdef Py_ssize_t choose_thread_count(double cycles) except -1:
    cdef Py_ssize_t limit
    if cycles < 2 * CYCLES_PER_THREAD:
        return 1
    limit = context_thread_limit.get() or max_threads
    return <Py_ssize_t>min(<double>min(limit, max_threads), cycles / CYCLES_PER_THREAD)


cdef bint try_spin_acquire(PyThread_type_lock lock) noexcept nogil:
    """Busy-wait for `lock` for at most SPIN_SECONDS; return whether it was acquired."""
    cdef double deadline
    if PyThread_acquire_lock(lock, 0):
        return True
    deadline = perf_counter() + SPIN_SECONDS
    while perf_counter() < deadline:
        if PyThread_acquire_lock(lock, 0):
            return True
    return False


cdef void acquire_lock(PyThread_type_lock lock) noexcept nogil:
    if not try_spin_acquire(lock):
        PyThread_acquire_lock(lock, 1)


cdef void run_worker_loop(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    while True:
        acquire_lock(worker.wake)
        (<Job>worker.job).run_pending_tasks(&worker.context)
        PyThread_release_lock(worker.done)


cdef Worker* start_worker() noexcept:
    """Start a blocked worker; return NULL if a lock or the thread cannot be created.

    This needs the GIL: Python reads the stack size through the current thread state.
    """
    cdef Worker* worker = <Worker*>calloc(1, sizeof(Worker))
    if worker == NULL:
        return NULL
    worker.wake = PyThread_allocate_lock()
    worker.done = PyThread_allocate_lock()
    if worker.wake != NULL and worker.done != NULL:
        PyThread_acquire_lock(worker.wake, 1)
        PyThread_acquire_lock(worker.done, 1)
        if PyThread_start_new_thread(run_worker_loop, worker) != PYTHREAD_INVALID_THREAD_ID:
            return worker
    if worker.wake != NULL:
        PyThread_free_lock(worker.wake)
    if worker.done != NULL:
        PyThread_free_lock(worker.done)
    free(worker)
    return NULL


cdef Worker* acquire_worker() noexcept:
    """Return an idle or new worker, or NULL if all of max_threads - 1 workers are busy."""
    global idle_workers, worker_count
    cdef Worker* worker
    acquire_lock(mutex)
    worker = idle_workers
    if worker != NULL:
        idle_workers = worker.next
    elif worker_count < max_threads - 1:
        worker = start_worker()
        worker_count += worker != NULL
    PyThread_release_lock(mutex)
    return worker


cdef void join_worker(Worker* worker, Job job, ThreadContext* context) noexcept nogil:
    """Wait until `worker` has left `job`, then return it to the idle list."""
    global idle_workers
    # If `wake` can be reacquired, the worker never started.
    if not PyThread_acquire_lock(worker.wake, 0) and not try_spin_acquire(worker.done):
        while PyThread_acquire_lock_timed(worker.done, JOIN_POLL_MICROSECONDS, 0) != 1:
            job.should_continue(context)
    acquire_lock(mutex)
    worker.next = idle_workers
    idle_workers = worker
    PyThread_release_lock(mutex)


cdef class Job:
    """Independent tasks. A subclass implements `run_task` and calls `execute`."""

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        """Run one task. A long task calls `should_continue` periodically."""

    cdef bint should_continue(self, ThreadContext* context) noexcept nogil:
        """Return False once the job is stopped. The calling thread also polls for signals here."""
        if context.is_caller and not self.stopped and perf_counter() > self.next_poll_time:
            if Py_IsInitialized():  # a daemon thread can outlive the interpreter
                with gil:
                    self.poll_signals_and_progress()
        return not (self.stopped or (self.abort_flag != NULL and self.abort_flag[0]))

    cdef void poll_signals_and_progress(self) noexcept:
        try:
            PyErr_CheckSignals()
            if self.progress is not None:
                self.progress(<double>self.completed_count / self.task_count)
        except BaseException as error:
            self.error = error
            self.stopped = True
        self.next_poll_time = perf_counter() + POLL_SECONDS

    cdef void run_pending_tasks(self, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t task = -1
        while True:
            if self.is_parallel:
                acquire_lock(mutex)
            self.completed_count += task >= 0
            task = self.next_task
            self.next_task += 1
            if self.is_parallel:
                PyThread_release_lock(mutex)
            if task >= self.task_count or (task > 0 and not self.should_continue(context)):
                return
            self.run_task(task, context)

    cdef int execute(self, Py_ssize_t task_count, size_t scratch_bytes, double cycles) except -1:
        """Run every task, with `scratch_bytes` per thread. `cycles` estimates the total work."""
        cdef double start_time
        if not is_profiling:
            return run_job(self, task_count, scratch_bytes, cycles)
        start_time = perf_counter()
        run_job(self, task_count, scratch_bytes, 0)
        profile_records.append((perf_counter() - start_time, task_count))
        return 0


cdef int run_job(Job job, Py_ssize_t task_count, size_t scratch_bytes, double cycles) except -1:
    """Run `job` on as many threads as `cycles` and MAX_SCRATCH_BYTES allow; re-raise its error."""
    cdef Py_ssize_t scratch_stride = (scratch_bytes // CACHE_LINE_BYTES + 1) * CACHE_LINE_BYTES
    cdef Py_ssize_t thread_count = max(
        1, min(choose_thread_count(cycles), task_count, MAX_SCRATCH_BYTES // scratch_stride)
    )
    cdef Py_ssize_t thread_index
    cdef Worker* active_workers = NULL
    cdef Worker* worker
    cdef ThreadContext context
    cdef void* memory = PyMem_RawMalloc(thread_count * scratch_stride + CACHE_LINE_BYTES)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {thread_count * scratch_stride:,} bytes of scratch")
    context.scratch = <char*>memory + (CACHE_LINE_BYTES - <size_t>memory % CACHE_LINE_BYTES)
    context.is_caller = True
    job.task_count = task_count
    job.next_task = 0
    job.completed_count = 0
    job.is_parallel = thread_count > 1
    job.next_poll_time = perf_counter() + POLL_SECONDS
    Py_INCREF(job)  # the buffers outlive an interpreter that exits during the job
    for thread_index in range(1, thread_count):
        worker = acquire_worker()
        if worker == NULL:
            break
        worker.job = <void*>job
        worker.next = active_workers
        active_workers = worker
        worker.context.scratch = context.scratch + thread_index * scratch_stride
        PyThread_release_lock(worker.wake)
    with nogil:
        job.run_pending_tasks(&context)
        while active_workers != NULL:
            worker = active_workers
            active_workers = worker.next
            join_worker(worker, job, &context)
    Py_DECREF(job)
    PyMem_RawFree(memory)
    if job.error is not None:
        try:
            raise job.error
        finally:
            job.error = None
    return 0
