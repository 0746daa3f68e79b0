"""Certificates, and a model to try them on."""

import dataclasses

import numpy as np
from harness import ROOT, graph_module

from tegula.driver import registry
from tegula.passes.targets.certificate import FORMAT, Certificate, Speed
from tegula.passes.targets.hashing import source_hash
from tegula.passes.targets.standing import local_certificate

EXAMPLE = ROOT / "examples" / "blas_back_end"
PRODUCT = "c[...] = a.astype(c.dtype, copy=False) @ b.astype(c.dtype, copy=False)"


def made_up(name, **changes):
    """A certificate that no run is behind, for the tests of what reads one."""
    speeds = [Speed("matmul", "i8", "8x8, 8x8", 4e11, "a peak", 8e11, 0.85)]
    source = source_hash(registry.target_named(name))
    facts = FORMAT, name, source, 1, "0.1.0", "a machine", False, None, 0, True, 1, 10_000, 1
    return dataclasses.replace(Certificate(*facts, speeds, [], []), **changes)


def keep(certificate, key=None):
    path = local_certificate(registry.target_named(certificate.target), certificate.device)
    path.parent.mkdir(parents=True, exist_ok=True)
    certificate.write(path, key)
    return path


def layer(element=np.float32):
    """A module, its operands with a NaN, and its result."""
    rng = np.random.default_rng(0)
    a, b = (rng.normal(0, 4, shape).astype(element) for shape in ((9, 70), (70, 37)))
    a[0, 0] = np.nan if a.dtype.kind == "f" else 0
    return graph_module(lambda a, b: -(a @ b), a, b), (a, b), -(a @ b)


def places(model):
    """The device and tier of each launch that has a product."""
    return [(x.device, x.tier) for x in model.report.launches if "matmul" in x.operators]
