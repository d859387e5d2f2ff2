"""Everything that uses Ray: rollout workers and sweeps."""
