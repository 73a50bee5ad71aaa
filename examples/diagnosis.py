"""A diagnosis as the evidence comes in, on a made-up network of three illnesses and five signs."""

import itertools

import numpy as np

import clampz as cz

PRIORS = {"cold": 0.2, "flu": 0.05, "allergy": 0.1}
CAUSES = {  # the chance that each illness alone brings the sign on
    "fever": {"cold": 0.1, "flu": 0.9},
    "cough": {"cold": 0.6, "flu": 0.7, "allergy": 0.2},
    "sneezing": {"cold": 0.7, "allergy": 0.9},
    "itchy eyes": {"allergy": 0.7},
    "aches": {"cold": 0.15, "flu": 0.8},
}
LEAK = 0.02  # the chance of a sign with no illness


def build():
    labels = [*PRIORS, *CAUSES]
    factors = [([labels.index(illness)], np.log([1 - prior, prior])) for illness, prior in PRIORS.items()]
    for sign, causes in CAUSES.items():
        present = np.array(list(itertools.product([0, 1], repeat=len(causes))))
        spared = (1 - LEAK) * (1 - present * list(causes.values())).prod(axis=1)
        factors.append(([*map(labels.index, [*causes, sign])], np.log(np.c_[spared, 1 - spared]).ravel()))
    return cz.FactorGraph(
        [2] * len(labels), factors, labels=labels, state_names=[["no", "yes"]] * len(labels), directed=True
    )


def main():
    model = build()
    network, evidence = cz.compile(model), {}

    def report(title, **options):
        result = network.solve(evidence, targets=PRIORS, **options)
        print(f"{title:24}", *(f"{illness} {result.marginal(illness)['yes']:4.0%}  " for illness in PRIORS))
        return result

    report("nothing known")
    for sign, state in [("cough", "yes"), ("sneezing", "yes"), ("itchy eyes", "no"), ("aches", "yes")]:
        evidence[sign] = state
        report(f"{sign}: {state}")
    result = report("a warm forehead", likelihoods={"fever": {"no": 0.2, "yes": 0.9}})

    print(network.joint(["cold", "flu"], evidence), end="\n\n")
    print("the likeliest illnesses:", cz.most_probable(model.observe(evidence), over=PRIORS).by_label())
    return result


if __name__ == "__main__":
    main()
