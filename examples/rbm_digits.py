"""The test likelihood of an RBM trained on scikit-learn's digits. Needs scikit-learn and Matplotlib."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM

import clampz as cz


def main(hidden=100, epochs=30, seconds=10, output="rbm_digits.png"):
    images = (load_digits().data > 7).astype(int)
    train, test = images[:1500], images[1500:]
    rbm = BernoulliRBM(hidden, learning_rate=0.03, n_iter=epochs, random_state=0).fit(train)

    # The visible units come first. The hidden ones have no column, so they are summed out.
    model = cz.interop.from_sklearn(rbm)
    digits = cz.log_likelihood(model, test, time_limit=seconds)
    shuffled = np.random.default_rng(0).permuted(test, axis=1)
    noise = cz.log_likelihood(model, shuffled, normaliser=digits.normaliser)
    log_z = digits.normaliser
    print(f"log Z           {log_z.log_z:.2f}, guaranteed in [{log_z.lower:.2f}, {log_z.upper:.2f}]")
    print(f"test digits     {digits.mean:.2f}, guaranteed in [{digits.lower:.2f}, {digits.upper:.2f}]")
    print(f"shuffled pixels {noise.mean:.2f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    left.hist([digits.rows, noise.rows], 50, histtype="stepfilled", alpha=0.7, label=["digits", "shuffled"])
    left.axvspan(digits.lower, digits.upper, color="grey", alpha=0.25, label="the digits' mean, guaranteed")
    left.set(xlabel="log-probability", ylabel="test images")
    left.legend(frameon=False)
    ranked = test[np.argsort(-digits.rows)].reshape(-1, 8, 8)
    chosen = np.pad(np.concatenate([ranked[:16], ranked[-16:]]), [(0, 0), (1, 1), (1, 1)])
    right.imshow(np.vstack([np.hstack(row) for row in chosen.reshape(4, 8, 10, 10)]), cmap="gray_r")
    right.set(title="the 16 likeliest test digits, then the 16 least likely", xticks=[], yticks=[])
    figure.savefig(output)
    print(f"saved {output}")
    return model, digits


if __name__ == "__main__":
    main()
