"""One module per family of calls: its inputs, its peers and the check of their outputs."""
