"""From a JAX function to the machine code of its Triton kernels, with no device."""

import dataclasses
import re
import subprocess
import zlib

import jax
import triton


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    ptx: str

    def assemble(self, directory):
        """The target, and ptxas's counts of registers and of bytes spilled or on the stack."""
        source = directory / f"{self.name}.ptx"
        source.write_text(self.ptx)
        target = re.search(r"\.target (\w+)", self.ptx)[1]
        command = [triton.knobs.nvidia.ptxas.path, "-v", f"-arch={target}", source]
        command += ["-o", source.with_suffix(".cubin")]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        spilled = re.findall(r"(\d+) bytes (?:stack frame|spill)", report)
        assert spilled, report
        return target, int(re.search(r"Used (\d+) registers", report)[1]), sum(map(int, spilled))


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


def kernels(lowered):
    found = []
    for call in operations(lowered, "stablehlo.custom_call"):
        if call.attributes["call_target_name"].value == "triton_kernel_call":
            message = zlib.decompress(call.attributes["backend_config"].value_bytes)
            ptx = re.search(rb"\.version [\t\n -~]*\n\t?}\n", message)[0].decode()
            found.append(Kernel(re.search(r"\.entry jaxinterp_(\w+)", ptx)[1], ptx))
    return found
