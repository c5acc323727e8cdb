# Trains the example's ResNet-18 from random weights, and sets it against a probe of those weights.
data: Sample
labels: [100]
folds: 3

networks:
  resnet18:
    layers:
      resnet: {layer: resnet.ResNet18}

recipes:
  tuned:
    model:
      class_path: FineTuner
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.002}}
        schedule: one_cycle
        augmentation: {rotation: 10, shift: 0.1}
    batch_size: 25
    steps: 200
    callbacks: [Rollback]
  head:
    model: LinearProbe
    steps: 200

methods:
  scratch: {stages: [finetune: tuned]}
  random-probe: {stages: [probe: head]}
