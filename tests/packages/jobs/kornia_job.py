"""kornia: augmentations, filters, colour spaces, warps with their gradients, homographies and SSIM"""

import kornia
import numpy as np
import torch
from common import picture, report
from kornia import augmentation, geometry

torch.manual_seed(0)
images = torch.tensor(np.stack([picture(32, 40, seed) for seed in range(2)])).permute(0, 3, 1, 2) / 255
augment = augmentation.AugmentationSequential(
    augmentation.ColorJiggle(0.2, 0.2, 0.2, 0.1),
    augmentation.RandomAffine(20, (0.1, 0.1), p=1.0),
    augmentation.RandomPerspective(p=1.0),
    augmentation.RandomResizedCrop((24, 24)),
    data_keys=["input", "keypoints"],
)
points = torch.rand(2, 6, 2) * 30
augmented, moved = augment(images, points)
angles = torch.tensor([10.0, -25.0], requires_grad=True)
loss = kornia.losses.ssim_loss(geometry.rotate(images, angles), images, 5)
loss.backward()
report(
    augmented=augmented,
    moved=moved,
    edges=kornia.filters.sobel(kornia.filters.gaussian_blur2d(images, (5, 5), (1.5, 1.5))),
    median=kornia.filters.median_blur(images, 3),
    lab=kornia.color.rgb_to_lab(images),
    opened=kornia.morphology.opening(images, torch.ones(3, 3)),
    homography=geometry.find_homography_dlt(points.double(), moved.double()),
    loss=loss,
    gradient=angles.grad,
)
