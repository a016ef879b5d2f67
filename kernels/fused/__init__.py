"""The kernel of `batchgemm.fuse`, whose body is emitted from a program."""
