"""The backend for NVIDIA GPUs, whose kernels are in `kernels/gpu`."""
