cimport numpy as cnp

from weuclid._input.arrays cimport ArrayInput

cdef cnp.ndarray read_weights(values, ArrayInput data, included)
cdef cnp.ndarray read_divisors(values, ArrayInput data, included, active, str argument)
