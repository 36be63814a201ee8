"""Results as console lines, Markdown tables, JSON and a chart."""
