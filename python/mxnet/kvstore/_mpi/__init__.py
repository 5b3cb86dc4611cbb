"""Stores for several workers, each an MPI process. Importing this starts MPI.

- Every rank makes a job's collective calls in the same order. Each begins with `Job.agree`, so a
  rank that does something else, or exits, causes an error and not a hang.
- No rank waits inside MPI for another to arrive: it polls and sleeps, leaving its core to others.
- Sums are added in the order of the ranks. So all ranks get the same bits, on every run.
"""
