"""torchvision's ResNet-18 as a layer. `weights` names a file with a state dict of it.

lit-pretrain compare --config resnet.yaml
"""

import torch
from torchvision.models import resnet18

from lit_pretrain.layers import ModuleLayer


class ResNet18(ModuleLayer):
    def __init__(self, weights: str | None = None) -> None:
        super().__init__()
        self.outside_weights = weights

    def create(self, input_shape: tuple[int, ...]) -> torch.nn.Module:
        net = resnet18()
        net.conv1 = torch.nn.Conv2d(input_shape[0], 64, 7, 2, 3, bias=False)
        net.fc = torch.nn.Identity()
        return net

    def load_outside_weights(self, module: torch.nn.Module) -> None:
        saved = torch.load(str(self.outside_weights), weights_only=True)
        module.load_state_dict({name: saved[name] for name in module.state_dict()})
