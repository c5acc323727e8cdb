"""What a user would write without us. The best of its variants is chosen with hindsight."""

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from suite_tasks import Draw
from torchvision import transforms

BACKBONES = {"vit_small_patch14_dinov2.lvd142m": {"img_size": 224}, "resnet18.a1_in1k": {}}


@torch.no_grad()
def features(name: str, files: pd.Series) -> np.ndarray:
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


def errors(draw: Draw) -> dict[str, float]:
    """Of each variant, on the draw's test examples."""
    both, count = pd.concat([draw.labelled, draw.test]), len(draw.labelled)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    if draw.are_images:
        variants = {name: (logistic, features(name, both.file)) for name in BACKBONES}
    else:
        values = both.drop(columns="label").to_numpy()
        variants = {
            "logistic regression": (logistic, values),
            "extra trees": (ExtraTreesClassifier(random_state=0), values),
            "boosting": (HistGradientBoostingClassifier(random_state=0), values),
        }
    return {
        name: 1 - model.fit(x[:count], draw.labelled.label).score(x[count:], draw.test.label)
        for name, (model, x) in variants.items()
    }
