from .graph_env import GraphEnv as GraphEnv
