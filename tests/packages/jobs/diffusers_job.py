"""diffusers: training a UNet; saving, loading and sampling a pipeline; a conditioned UNet with a VAE"""

import diffusers as d
import torch
from common import report

torch.manual_seed(0)
small = {"block_out_channels": (8, 16), "norm_num_groups": 4, "layers_per_block": 1, "sample_size": 8}
unet = d.UNet2DModel(
    down_block_types=("DownBlock2D", "AttnDownBlock2D"), up_block_types=("AttnUpBlock2D", "UpBlock2D"), **small
)
scheduler, optimizer, losses = d.DDPMScheduler(), torch.optim.SGD(unet.parameters(), 0.05), []
for _ in range(3):
    clean, noise, steps = torch.rand(4, 3, 8, 8), torch.randn(4, 3, 8, 8), torch.randint(1000, (4,))
    loss = torch.nn.functional.mse_loss(unet(scheduler.add_noise(clean, noise, steps), steps).sample, noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
d.DDPMPipeline(unet, scheduler).save_pretrained("pipeline")
pipeline = d.DiffusionPipeline.from_pretrained("pipeline")
images = pipeline(generator=torch.Generator().manual_seed(1), num_inference_steps=4, output_type="np").images

conditioned = d.UNet2DConditionModel(
    down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
    up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    cross_attention_dim=8,
    attention_head_dim=2,
    **small,
)
vae, solver = d.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4), d.DPMSolverMultistepScheduler()
solver.set_timesteps(4)
with torch.no_grad():
    latents, text = vae.encode(clean).latent_dist.sample(), torch.randn(4, 5, 8)
    for step in solver.timesteps:
        latents = solver.step(conditioned(latents, step, text).sample, step, latents).prev_sample
    report(losses=losses, images=images, decoded=vae.decode(latents).sample)
