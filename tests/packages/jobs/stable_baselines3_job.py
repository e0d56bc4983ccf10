"""stable-baselines3: PPO, DQN and SAC: learning, saving, loading and acting"""

import numpy as np
import torch
from common import report
from stable_baselines3 import DQN, PPO, SAC

common = {"seed": 0, "batch_size": 16, "policy_kwargs": {"net_arch": [16], "activation_fn": torch.nn.Tanh}}
results = {}
for kind, world, options in [
    (PPO, "CartPole-v1", {"n_steps": 32, "n_epochs": 2}),
    (DQN, "CartPole-v1", {"learning_starts": 16, "buffer_size": 100}),
    (SAC, "Pendulum-v1", {"learning_starts": 48, "buffer_size": 100}),
]:
    kind("MlpPolicy", world, **common, **options).learn(64).save("agent")
    agent = kind.load("agent")
    observations = np.random.default_rng(0).normal(size=(8, *agent.observation_space.shape))
    results[f"{kind.__name__} actions"] = agent.predict(observations, deterministic=True)[0]
    results[f"{kind.__name__} weights"] = agent.policy.parameters_to_vector()
report(**results)
