"""The other tools' jobs. Marginals are P(spin = +1), and each function imports its own tool."""

import math

import numpy as np
from speed_job import arrays_in, timed

SPINS = np.array([-1.0, 1.0])
AGREEMENT = np.outer(SPINS, SPINS)


def _propagation(path, build, sweeps, whole, compiles=False):
    """Time the sweeps alone, or with `whole` everything from the arrays on."""
    fields, edges, couplings = arrays_in(path)
    building, run = timed(lambda: build(fields, edges, couplings))
    if compiles and not whole:
        run()
    seconds, marginals = timed(run)
    if whole:
        return {"seconds": building + seconds, "marginals": marginals}
    return {"seconds": seconds, "marginals": marginals, "messages": 2 * len(edges) * sweeps}


def pygms_propagate(path, sweeps, whole=False):
    from pygms import ising
    from scipy import sparse

    def build(fields, edges, couplings):
        upper = sparse.csr_matrix((couplings, edges.T), shape=(len(fields),) * 2)
        model = ising.Ising(upper + upper.T + sparse.diags(fields))
        return lambda: ising.LBP(model, maxIter=sweeps)[1]

    return _propagation(path, build, sweeps, whole)


def pgmax_propagate(path, sweeps, whole=False):
    import jax
    from pgmax import fgraph, fgroup, infer, vgroup

    def build(fields, edges, couplings):
        spins = vgroup.NDVarArray(num_states=2, shape=(len(fields),))
        graph, names = fgraph.FactorGraph(variable_groups=spins), spins[:]
        pairs = [[names[first], names[second]] for first, second in edges.tolist()]
        tables = couplings[:, None, None] * AGREEMENT
        graph.add_factors(
            fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=tables)
        )
        solver = infer.build_inferer(graph.bp_state, backend="bp")
        start = solver.init(evidence_updates={spins: np.outer(fields, SPINS)})
        run = jax.jit(lambda arrays: solver.run(arrays, num_iters=sweeps, damping=0.0, temperature=1.0))
        return lambda: np.asarray(infer.get_marginals(solver.get_beliefs(run(start)))[spins])[:, 1]

    return _propagation(path, build, sweeps, whole, compiles=True)


def fbgbp_propagate(path, sweeps, whole=False):
    from fbgbp import FastBinaryBeliefPropagation

    def build(fields, edges, couplings):
        """It takes one coupling for all edges."""
        ends = edges.ravel()
        degrees = np.bincount(ends, minlength=len(fields)).astype(np.uint8)
        neighbours = ends[np.argsort(ends, kind="stable") ^ 1].astype(np.uint64)
        weights = np.exp(-fields), np.exp(fields), math.exp(couplings[0]), math.exp(-couplings[0])
        solver = FastBinaryBeliefPropagation(len(fields), degrees, neighbours, *weights)

        def run():
            solver.run(precision=0.0, max_iter=sweeps)
            return solver.marginals()

        return run

    return _propagation(path, build, sweeps, whole)


def pygms_exact(path):
    import pygms
    from pygms import wmb

    fields, edges, couplings = arrays_in(path)
    spins = [pygms.Var(index, 2) for index in range(len(fields))]
    factors = [pygms.Factor([spin], np.exp(field * SPINS)) for spin, field in zip(spins, fields, strict=True)]
    for (first, second), coupling in zip(edges, couplings, strict=True):
        factors.append(pygms.Factor([spins[first], spins[second]], np.exp(coupling * AGREEMENT)))
    model = pygms.GraphModel(factors)

    def run():
        tree = wmb.JTree(model, list(range(len(spins))))  # the best order on a grid and on a clique
        log_z, scopes = tree.msgForward(), [pygms.VarSet([spin]) for spin in spins]
        beliefs = tree.beliefs(scopes)
        return log_z, [beliefs[scope].table[1] / beliefs[scope].table.sum() for scope in scopes]

    seconds, (log_z, marginals) = timed(run)
    return {"seconds": seconds, "log_z": log_z, "marginals": marginals}


def dwave_exact(path):
    import dimod
    from dwave.samplers import TreeDecompositionSampler

    fields, edges, couplings = arrays_in(path)
    model = dimod.BinaryQuadraticModel.from_numpy_vectors(-fields, (*edges.T, -couplings), 0.0, "SPIN")
    order = list(range(len(fields)))
    seconds, samples = timed(
        lambda: TreeDecompositionSampler().sample(model, elimination_order=order, beta=1.0)
    )
    marginals = [samples.info["variable_marginals"][index] for index in order]
    return {"seconds": seconds, "log_z": samples.info["log_partition_function"], "marginals": marginals}


def pyagrum_exact(path):
    import pyagrum

    fields, edges, couplings = arrays_in(path)
    model = pyagrum.MarkovRandomField()
    for index, field in enumerate(fields):
        model.add(f"x{index}", 2)
        model.addFactor([f"x{index}"]).fillWith(np.exp(field * SPINS).tolist())
    for (first, second), coupling in zip(edges, couplings, strict=True):
        model.addFactor([f"x{first}", f"x{second}"]).fillWith(np.exp(coupling * AGREEMENT).ravel().tolist())

    def run():
        engine = pyagrum.ShaferShenoyMRFInference(model)
        engine.makeInference()
        return [engine.posterior(f"x{index}")[1] for index in range(len(fields))]

    seconds, marginals = timed(run)
    return {"seconds": seconds, "marginals": marginals}


def pygms_read(path):
    from pygms import filetypes

    seconds, factors = timed(lambda: filetypes.readUai(path))
    return {"seconds": seconds, "checksum": sum(np.log(factor.table.flat[0]) for factor in factors)}


def numpy_transfer(path, side):
    """Log Z and all marginals of a square grid, by a transfer matrix applied one site at a time."""
    fields, edges, couplings = arrays_in(path)
    coupling = dict(zip(map(tuple, edges.tolist()), couplings, strict=True))

    def row_weights(row):
        weights = np.exp(fields[row * side] * SPINS)
        for site in range(row * side + 1, (row + 1) * side):
            table = np.exp(coupling[site - 1, site] * AGREEMENT + fields[site] * SPINS)
            weights = (weights.reshape(-1, 2, 1) * table).ravel()
        return weights

    def cross(vector, row):
        """Over the edges below this row. Each step moves the first axis to the end."""
        for site in range(row * side, (row + 1) * side):
            vector = (vector.reshape(2, -1).T @ np.exp(coupling[site, site + side] * AGREEMENT)).ravel()
        return vector

    def run():
        forward, log_z, marginals = [], 0.0, np.empty((side, side))
        for row in range(side):
            vector = row_weights(row) * (cross(forward[-1], row - 1) if row else 1.0)
            total = vector.sum()
            log_z += math.log(total)
            forward.append(vector / total)
        backward = np.ones(2**side)
        for row in reversed(range(side)):
            joint = forward[row] * backward
            for column in range(side):
                halves = joint.reshape(2, -1)
                marginals[row, column], joint = halves[1].sum() / halves.sum(), halves[0] + halves[1]
            if row:
                backward = cross(backward * row_weights(row), row - 1)
                backward /= backward.max()
        return log_z, marginals.ravel()

    seconds, (log_z, marginals) = timed(run)
    return {"seconds": seconds, "log_z": log_z, "marginals": marginals}


def numpy_small(path, calls):
    """Enumeration, with the table of spins built once for all the calls."""
    fields, edges, couplings = arrays_in(path)
    spins = 2.0 * (np.arange(2 ** len(fields))[:, None] >> np.arange(len(fields)) & 1) - 1

    def run(scale):
        matrix = np.zeros((len(fields),) * 2)
        matrix[tuple(edges.T)] = scale * couplings
        scores = spins @ fields + np.einsum("ij,ij->i", spins @ matrix, spins)
        weights = np.exp(scores - scores.max())
        return scores.max() + math.log(weights.sum()), (1 + weights @ spins / weights.sum()) / 2

    seconds, answers = timed(lambda: [run(scale) for scale in np.linspace(0.5, 1, calls)])
    return {"seconds": seconds / calls, "log_z": [log_z for log_z, _ in answers], "marginals": answers[-1][1]}
