"""The routines whose programs come from a trace: `fuse`, `einsum` and `tensordot`."""
