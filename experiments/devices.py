"""Time the distribution on JAX's default device and on the CPU."""

import jax
import numpy as np

import probsvm as ps
from experiments.harness import build_parser, print_table, time_call


def time_distribution(h, device):
    """Time `sample` and the gradient of `log_prob` on a million rows in float32."""
    with jax.default_device(device):
        joint = ps.SVMJoint(2.0, 0.3, np.ones(20), h)
        sample_seconds, value = time_call(
            lambda: joint.sample(jax.random.key(0), (10**6,)).block_until_ready(), 3
        )
        value_and_grad = jax.jit(
            jax.value_and_grad(lambda joint, value: joint.log_prob(value).mean())
        )
        gradient_seconds, (mean, _) = time_call(
            lambda: jax.block_until_ready(value_and_grad(joint, value)), 3
        )
    return {
        "sample s": sample_seconds,
        "log_prob + grad s": gradient_seconds,
        "mean log_prob": float(mean),
    }


def main() -> None:
    build_parser(__doc__).parse_args()
    devices = dict.fromkeys([jax.devices()[0], jax.devices("cpu")[0]])
    densities = [ps.Gaussian(), ps.Ball(5.0), ps.StudentT(4)]
    print_table(
        {"h": h, "device": device.device_kind} | time_distribution(h, device)
        for h in densities
        for device in devices
    )


if __name__ == "__main__":
    main()
