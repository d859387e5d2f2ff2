"""The built-in agents, one a file."""

AGENTS = {
    name.lower(): f"basic_model.agents.{name.lower()}:{name}" for name in ("PPO", "DQN", "SAC", "TD3", "TRPO", "ACKTR")
}
