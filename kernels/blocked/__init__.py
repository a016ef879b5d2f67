"""Kernels for large members. A vector runs along a row of one member, and a member may have many work-groups."""
