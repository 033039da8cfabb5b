"""OpenVINO's `GridSample`: values only, in 2-D."""

import importlib
import sys

import numpy as np

from benchmarks.contest import Contender
from benchmarks.lookup import PADDING_MODES, Lookup

# Importing OpenVINO imports its model converter, which sends telemetry. This entry makes that one
# import fail, and OpenVINO carries on without the converter.
sys.modules.setdefault("openvino.tools.ovc", None)
openvino = importlib.import_module("openvino")
ops = importlib.import_module("openvino.opset13")


def contender(lookup: Lookup, gradients: int) -> Contender:
    arrays = [np.ascontiguousarray(x) for x in (lookup.grids, lookup.normalised())]
    parameters = [ops.parameter(x.shape, np.float32) for x in arrays]
    options = {
        "align_corners": True,
        "mode": "bilinear",
        "padding_mode": PADDING_MODES[lookup.mode],
    }
    model = openvino.Model([ops.grid_sample(*parameters, options)], parameters)
    # It would otherwise compute in bfloat16 where the processor has that type.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return Contender(
        lambda: request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple()
    )
