"""The parts of `tensorf.py`. Only `samplers` differs between stock JAX and jaxinterp."""
