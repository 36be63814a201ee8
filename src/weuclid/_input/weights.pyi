# This module exports only C functions, which weights.pxd declares.
