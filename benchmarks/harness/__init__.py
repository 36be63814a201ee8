"""Job definitions, timing, thread limits and the extended-precision reference."""
