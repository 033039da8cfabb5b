"""Triton kernels, installed as `jaxinterp._gpu`."""
