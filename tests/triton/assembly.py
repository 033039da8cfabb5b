"""From a JAX function to the machine code of its Triton kernels, with no device."""

import dataclasses
import re
import subprocess
import zlib

import jax
from triton.backends.nvidia.compiler import get_ptxas


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    ptx: str
    payload: bytes

    @property
    def target(self):
        return re.search(r"\.target (\w+)", self.ptx)[1]

    @property
    def card(self):
        return int(self.target.strip("sm_a"))

    def assemble(self, directory, ptxas=None):
        """How many bytes ptxas, by default Triton's, spills or keeps on the stack."""
        source = directory / f"{self.name}.ptx"
        source.write_text(self.ptx)
        command = [ptxas or get_ptxas(self.card).path, "-v", f"-arch={self.target}", source]
        command += ["-o", source.with_suffix(".cubin")]
        run = subprocess.run(command, capture_output=True, text=True)
        spilled = re.findall(r"(\d+) bytes (?:stack frame|spill)", run.stderr)
        assert run.returncode == 0 and spilled, run.stderr
        return sum(map(int, spilled))


def lower(f, *args):
    """Lowers a new function each time, so that no cache answers for another target."""
    return jax.jit(lambda *x: f(*x)).trace(*args).lower(lowering_platforms=("cuda",))


def operations(lowered, name):
    """Every operation of this name in a lowered program."""

    def walk(operation):
        if operation.name == name:
            yield operation
        for region in operation.regions:
            for block in region:
                for inner in block:
                    yield from walk(inner.operation)

    return list(walk(lowered.compiler_ir().operation))


def launches(lowered):
    """Each Triton custom call with its kernel, in the form of jax-triton 0.3 or of 0.4."""
    for call in operations(lowered, "stablehlo.custom_call"):
        target, attributes = call.attributes["call_target_name"].value, call.attributes
        if target == "triton_kernel_call":
            payload = attributes["backend_config"].value_bytes
        elif target == "triton_kernel_call_ffi":
            name = (
                "mhlo.backend_config" if "mhlo.backend_config" in attributes else "backend_config"
            )
            payload = attributes[name]["opaque"].value_bytes
        else:
            continue
        ptx = re.search(rb"\.version [\t\n -~]*\n\t?}\n", zlib.decompress(payload))[0].decode()
        yield call, Kernel(re.search(r"\.entry jaxinterp_(\w+)", ptx)[1], ptx, payload)


def kernels(lowered):
    return [kernel for _, kernel in launches(lowered)]
