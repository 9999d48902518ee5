"""The model's components: base densities, integrals, distributions, links, kernels and priors."""
