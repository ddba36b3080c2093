"""Encodes images as features, which are appended to a network's other inputs. docs/images.md describes the CNN."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from workbench.data.images import Images
from workbench.data.pixels import PICTURE_SIDE
from workbench.data.shrinking import shrink
from workbench.models.layers import build_unshared, forward_zeros, to_array
from workbench.models.randomness import derive, seeded

Factory = Callable[[tuple[int, int, int]], nn.Module]  # (channels, height, width) -> an encoder of one camera

CHANNELS = 32
SMALLEST_MAP = 8  # the convolutions shrink an image by a power of two, until its shorter side is 8 to 15 cells
SAMPLE_BYTES = 2**23  # how much image data the mean and deviation are estimated from
PIXELS_AT_ONCE = 2**20  # in one forward pass outside training


class Cnn(nn.Module):
    """Four small convolutions. [batch, channels, height, width], from 0 to 255 -> [batch, 3 * CHANNELS]."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__()
        channels, height, width = shape
        self.size, is_grid = (height, width), min(height, width) < PICTURE_SIDE
        # The first convolution does most of the shrinking, since a layer's cost goes with the size of its output.
        stride = 1 if is_grid else 2 ** int(math.log2(min(height, width) / SMALLEST_MAP)) // 2
        overlap = max(1, stride // 4)
        self.register_buffer("mean", torch.tensor(0.0))
        self.register_buffer("scale", torch.tensor(255.0))
        self.layers = nn.Sequential(
            *_convolution(channels, CHANNELS // 2, stride + 2 * overlap, stride, overlap),
            *_convolution(CHANNELS // 2, CHANNELS, 3, 1 if is_grid else 2, 1),
            *_convolution(CHANNELS, CHANNELS, 3, 1, 1),
            nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1),
        )
        if is_grid:  # a spatial softmax would lose single cells
            self.layers.extend([nn.ReLU(), nn.Flatten(), nn.Linear(CHANNELS * height * width, 3 * CHANNELS)])
        else:
            self.layers.append(Keypoints())

    def fit(self, frames: np.ndarray) -> None:
        """Normalise by these frames' statistics, so that a grid of small integers works as well as a photograph."""
        self.mean.fill_(frames.mean())
        self.scale.fill_(frames.std() or 1)

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames.float().sub_(self.mean).div_(self.scale))


def _convolution(inputs: int, outputs: int, kernel: int, stride: int, padding: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, padding),
        nn.GroupNorm(outputs // 8, outputs),
        nn.ReLU(inplace=True),
    ]


class Keypoints(nn.Module):
    """For each channel, the expected position of its activation (row and column, from -1 to 1), and its mean.

    The position is the spatial softmax of Levine et al., "End-to-End Training of Deep Visuomotor Policies", 2016.
    """

    def forward(self, maps: Tensor) -> Tensor:
        down, across = (torch.linspace(-1, 1, size, device=maps.device) for size in maps.shape[2:])
        places = torch.stack(torch.meshgrid(down, across, indexing="ij"), dim=-1).flatten(0, 1)
        cells = maps.flatten(2)  # [batch, channels, cells]
        return torch.cat([(cells.softmax(dim=-1) @ places).flatten(1), cells.mean(dim=-1)], dim=1)


class CustomEncoder(nn.Module):
    """Wraps the user's encoder, which takes floats from 0 to 1."""

    def __init__(self, factory: Factory, shape: tuple[int, int, int]) -> None:
        super().__init__()
        contract = f"model.encoder is called with the shape {shape}, of channels, height and width, and its module"
        try:
            self.module = build_unshared(lambda: factory(shape))
            result = forward_zeros(self, (2, *shape))
            if len(result) != 2 or not result.numel():
                raise ValueError(f"a batch of 2 became {tuple(result.shape)}")
            self.features = result.shape[1]
        except Exception as error:
            raise ValueError(
                f"{contract} must turn [batch, channels, height, width] into [batch, features]. "
                f"Trying that gave {type(error).__name__}: {error}"
            ) from error

    def forward(self, frames: Tensor) -> Tensor:
        return self.module(frames.contiguous().float() / 255).flatten(1)  # contiguous, so that `view` works


class Encoder(nn.Module):
    """Turns the frames of all the cameras into features. `shapes` has each camera's height, width and channels."""

    widths: tuple[int, ...]  # how many features each camera gives

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        super().__init__()
        self.sizes = [tuple(shape[:2]) for shape in shapes]
        self.known: dict[tuple[object, ...], np.ndarray] = {}  # what `encode` gives for these, if it never changes

    @property
    def features(self) -> int:
        return sum(self.widths)

    def fit(self, images: Mapping[str, Images]) -> None:
        """Set a new encoder's normalisation from the training data."""
        raise NotImplementedError

    def camera_features(self, camera: int, frames: Tensor) -> Tensor:
        """uint8 [batch, channels, height, width] -> [batch, widths[camera]]."""
        raise NotImplementedError

    def stored_weights(self) -> dict[str, np.ndarray]:
        return {name: to_array(tensor) for name, tensor in self.state_dict().items()}

    def forward(self, frames: Sequence[Tensor]) -> Tensor:
        """Each camera's uint8 [..., height, width, channels] -> [..., features]."""
        # The channels stay last in memory, where a CPU's convolutions are quickest.
        batches = (each.flatten(0, -4).permute(0, 3, 1, 2) for each in frames)
        features = torch.cat([self.camera_features(camera, batch) for camera, batch in enumerate(batches)], dim=1)
        return features.reshape(*frames[0].shape[:-3], self.features)

    def encode(self, images: Sequence[Images | np.ndarray]) -> np.ndarray:
        """Run `forward` on any number of frames, in small batches and without gradients. Returns [N, features]."""
        if isinstance(images[0], Images) and (known := self.known.get(tuple(images))) is not None:
            return known
        device = next((each.device for each in self.state_dict().values()), torch.device("cpu"))
        step = max(1, PIXELS_AT_ONCE // sum(math.prod(each.shape[1:3]) for each in images))
        features = np.empty((len(images[0]), self.features), np.float32)
        with torch.no_grad():
            for start in range(0, len(features), step):
                pairs = zip(images, self.sizes, strict=True)
                shrunk = (shrink(each[start : start + step], size) for each, size in pairs)
                frames = [torch.from_numpy(np.array(each, order="C")).to(device) for each in shrunk]
                features[start : start + step] = to_array(self(frames))
        return features


class SeparateEncoders(Encoder):
    """A `Cnn` or the user's own module for each camera. `seed` determines the initial weights."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], factory: Factory | None, seed: int) -> None:
        super().__init__(shapes)
        channels_first = [(channels, height, width) for height, width, channels in shapes]
        with seeded(derive(seed, 5, 0, 0)):
            cameras = [CustomEncoder(factory, shape) if factory else Cnn(shape) for shape in channels_first]
        self.cameras = nn.ModuleList(cameras)
        self.widths = tuple(each.features if isinstance(each, CustomEncoder) else 3 * CHANNELS for each in cameras)

    def fit(self, images: Mapping[str, Images]) -> None:
        for camera, frames in zip(self.cameras, images.values(), strict=True):
            if isinstance(camera, Cnn):
                count = min(len(frames), max(8, SAMPLE_BYTES // math.prod(frames.shape[1:])))
                camera.fit(frames[np.random.default_rng(0).choice(len(frames), count, replace=False)])

    def camera_features(self, camera: int, frames: Tensor) -> Tensor:
        return self.cameras[camera](frames)
