"""Draw the README's figure, docs/overview.png."""

from pathlib import Path

from matplotlib.figure import Figure

import probsvm
from experiments import harness


def main() -> None:
    parser = harness.build_parser(__doc__)
    default = Path(__file__).parents[1] / "docs" / "overview.png"
    parser.add_argument("--output", type=Path, default=default)
    output_path = parser.parse_args().output

    h = probsvm.Gaussian()
    X, y = probsvm.sample_dataset(probsvm.SVMJoint(4.0, 0.7, [0.8, 0.6], h), 3000, seed=0)
    fit = probsvm.fit_ml(X, y, h=h)

    figure = Figure((13, 4), layout="constrained")
    boundary_ax, scores_ax, prior_ax = figure.subplots(1, 3)
    probsvm.plot_boundary(fit, X[:350], y[:350], ax=boundary_ax).set_title("The SVM as a density")
    probsvm.plot_scores(fit, X, y, ax=scores_ax).set_title("The scores that it predicts")
    probsvm.plot_prior_by_omega([0.3, 1, 4, 10], h, ax=prior_ax)
    prior_ax.set_title("The class prior that a cost implies")
    figure.savefig(output_path, dpi=90)
    print(f"Wrote {output_path} ({output_path.stat().st_size / 1000:.0f} kB).")


if __name__ == "__main__":
    main()
