"""What a user would write without us. The best of its variants is chosen with hindsight."""

from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from joblib import Memory
from PIL import Image
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from suite_tasks import Draw
from torchvision import transforms

BACKBONES = {"vit_small_patch14_dinov2.lvd142m": {"img_size": 224}, "resnet18.a1_in1k": {}}


@torch.no_grad()
def features(name: str, files: list[Path]) -> np.ndarray:
    model = timm.create_model(name, pretrained=True, num_classes=0, **BACKBONES[name]).eval()
    prepare = transforms.Compose(
        [
            transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
        ]
    )
    batches = (files[start : start + 8] for start in range(0, len(files), 8))
    images = (torch.stack([prepare(Image.open(f).convert("RGB")) for f in own]) for own in batches)
    return torch.cat([model(batch) for batch in images]).numpy()


def random_convolutions(signals: np.ndarray, count: int = 2000) -> np.ndarray:
    """Each kernel's greatest output, and the share of its outputs that are positive."""
    random, inputs, found = np.random.default_rng(0), torch.tensor(signals).float()[:, None], []
    for _ in range(count // 20):
        width = int(random.choice([7, 9, 11]))
        dilation = int(2 ** random.uniform(0, np.log2((signals.shape[1] - 1) / (width - 1))))
        weight = torch.tensor(random.normal(size=(20, 1, width))).float()
        weight, bias = (
            weight - weight.mean(2, True),
            torch.tensor(random.uniform(-1, 1, 20)).float(),
        )
        padding = int(random.integers(2)) * dilation * (width // 2)
        outputs = torch.conv1d(inputs, weight, bias, padding=padding, dilation=dilation)
        found += [outputs.amax(2), (outputs > 0).float().mean(2)]
    return torch.cat(found, 1).numpy()


def errors(draw: Draw, memory: Memory) -> dict[str, float]:
    """Of each variant, on the draw's test examples, whose features later draws take from memory."""
    both, count = pd.concat([draw.labelled, draw.test]), len(draw.labelled)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    if draw.are_images:
        parts, found = (list(draw.labelled.file), list(draw.test.file)), memory.cache(features)
        variants = {
            name: (logistic, np.vstack([found(name, files) for files in parts]))
            for name in BACKBONES
        }
    else:
        values = both.drop(columns="label").to_numpy()
        variants = {
            "logistic regression": (logistic, values),
            "extra trees": (ExtraTreesClassifier(random_state=0), values),
            "boosting": (HistGradientBoostingClassifier(random_state=0), values),
        }
    if "t0" in both:
        spectra = np.abs(np.fft.rfft(values))
        variants |= {f"{name}, spectrum": (model, spectra) for name, (model, _) in variants.items()}
        ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-3, 3, 10)))
        variants["random convolutions"] = ridge, random_convolutions(values)
    return {
        name: 1 - model.fit(x[:count], draw.labelled.label).score(x[count:], draw.test.label)
        for name, (model, x) in variants.items()
    }
