"""One side of pyGMs' weighted mini-bucket bound, run in pyGMs' own environment.

    python bounds_peer.py MODEL.uai EVIDENCE_JSON WIDTH SECONDS ORDER_JSON SIDE

It prints rows of [seconds, bound] as JSON. The first pass always finishes, however long it takes.
The order is given, since pyGMs takes over a minute to find its own on a 40x40 grid.
With zeros its updates can give NaN, so the first pass then makes none, and a NaN ends the run.
"""

import json
import math
import sys
import time

import pygms
from pygms import wmb


def main(path, evidence, width, seconds, order, side):
    model = pygms.GraphModel(pygms.readUai(path))
    model.condition({int(variable): state for variable, state in json.loads(evidence).items()})
    has_zeros = any(factor.min() == 0 for factor in model.factors)
    began, rows = time.perf_counter(), []
    tree = wmb.WMB(
        model, json.loads(order), iBound=int(width), sBound=2 ** (int(width) + 1), weights=float(side)
    )
    while not rows or time.perf_counter() - began < float(seconds):
        if rows:
            tree.msgBackward(0.0, 0.0)
        value = float(tree.msgForward(0.0, 0.0) if has_zeros and not rows else tree.msgForward(0.5, 0.1))
        rows.append([time.perf_counter() - began, value if not math.isnan(value) else float(side) * math.inf])
        if math.isnan(value):
            break
    print(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
