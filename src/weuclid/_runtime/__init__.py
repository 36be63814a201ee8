"""Thread pool, CPU detection, result allocation and progress bars."""
