"""From the graph of a traced function to one kernel, or to several steps."""
