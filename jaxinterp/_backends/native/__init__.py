"""The backend for CPUs, whose kernels are in `kernels/cpu`."""
