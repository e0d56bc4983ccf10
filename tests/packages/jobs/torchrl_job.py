"""torchrl: a rollout in CartPole, advantages, a replay buffer and PPO steps"""

import torch
from common import report
from tensordict.nn import TensorDictModule
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import GymEnv, StepCounter, TransformedEnv
from torchrl.modules import MLP, OneHotCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

torch.manual_seed(0)
world = TransformedEnv(GymEnv("CartPole-v1"), StepCounter())
world.set_seed(0)
policy = TensorDictModule(MLP(4, 2, num_cells=[16]), ["observation"], ["logits"])
actor = ProbabilisticActor(policy, ["logits"], distribution_class=OneHotCategorical, return_log_prob=True)
critic = ValueOperator(MLP(4, 1, num_cells=[16]), ["observation"])
with torch.no_grad():
    steps = GAE(gamma=0.99, lmbda=0.95, value_network=critic)(world.rollout(40, actor, break_when_any_done=False))
buffer, objective = ReplayBuffer(storage=LazyTensorStorage(40), batch_size=16), ClipPPOLoss(actor, critic)
buffer.extend(steps)
optimizer, losses = torch.optim.Adam(objective.parameters(), 0.01), []
for _ in range(3):
    parts = objective(buffer.sample())
    loss = parts["loss_objective"] + parts["loss_critic"] + parts["loss_entropy"]
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss)
report(observations=steps["observation"], advantages=steps["advantage"], losses=losses)
