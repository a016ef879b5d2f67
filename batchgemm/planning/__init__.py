"""From the forms of the operands to a kernel and its launch."""
