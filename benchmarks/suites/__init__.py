"""The lists of jobs that the command line selects by name."""
