"""Action distributions, and the policy: a network with a distribution."""
