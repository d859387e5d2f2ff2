"""The built-in agents, one a file."""

AGENTS = {
    "ppo": "basic_model.rl.agents.ppo:PPO",
}
