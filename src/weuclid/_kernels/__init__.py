"""The loops. `kernels.pyx` is compiled into one module per instruction set."""
