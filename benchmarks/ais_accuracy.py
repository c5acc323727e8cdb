"""AIS and reverse AIS against the exact log partition function of a small trained RBM."""

import argparse

import lit_pretrain
from lit_pretrain.datamodules import MNIST
from lit_pretrain.generative import likelihood


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="A run of mnist/rbm-16.")
    parser.add_argument("--root", default="data", help="The folder that holds MNIST.")
    parser.add_argument("--temperatures", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    model, inputs = lit_pretrain.load(options.run), MNIST(options.root).split("val").inputs()
    exact = likelihood(model, inputs).log_partition.value
    print(f"Exact log Z: {exact:.3f}. The estimates' errors, with their standard errors:")
    for seed in range(options.seeds):
        found = likelihood(model, inputs, 100, options.temperatures, estimate=True, seed=seed)
        for name, estimate in ("AIS", found.log_partition), ("reverse AIS", found.reverse):
            print(f"seed {seed}  {name:12}{estimate.value - exact:+.3f} ± {estimate.stderr:.3f}")


if __name__ == "__main__":
    main()
