"""`python -m jaxcv`: tune ridge and lasso on real data, and print the results."""

from importlib import resources

import numpy as np

import jaxcv


def main() -> None:
    with (resources.files("jaxcv") / "data" / "meats.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    spectra, fat = table[:, :100], table[:, 101]
    print("The fat content of meat from its near-infrared spectrum (Tecator Infratec data)")
    for model in (jaxcv.Ridge(), jaxcv.Lasso()):
        print(f"\n{jaxcv.resample(model, spectra, fat, jaxcv.KFold(10, repeats=5))}")


if __name__ == "__main__":
    main()
