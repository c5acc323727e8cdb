# Our best recipe without outside weights on STL-10's official folds, against its controls.
data:
  class_path: STL10
  init_args: {size: 64, unlabelled: train}
labels: [1000]
folds: 3
pretrain_once: true  # As the official protocol has it.

networks:
  deep:
    preprocessing:
      - {class_path: Resize, init_args: {size: 48}}
      - {class_path: PatchWhitening, init_args: {epsilon: 0.01}}
    layers:
      conv1:
        layer:
          class_path: Convolutional
          init_args: &units {filters: 32, kernel: 3, pool: 2, hidden: NoisyReLU, visible: NoisyReLU}
      conv2:
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 64}}
      conv3:
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 96, padding: same, pool: 1}}
      conv4:
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 128}}
      conv5:
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 192, padding: same, pool: 4}}
  # A third layer validated no better than a wider second one.
  competitive:
    preprocessing: [{class_path: PatchWhitening, init_args: {epsilon: 0.01}}]
    batch_size: 10
    layers:
      conv1:
        layer:
          class_path: Competitive
          init_args: {filters: 96, kernel: 7, power: 0.7, pool: 6, pool_stride: 4}
        rule: SoftHebb
        lr: 0.08
        momentum: 0
      conv2:
        layer:
          class_path: Competitive
          init_args: {filters: 1024, kernel: 3, pool: 4, pool_stride: 2, grid: 3}
        rule: {class_path: SoftHebb, init_args: {sharpness: 0.65}}
        lr: 0.02
        momentum: 0

recipes:
  # As long as a fold of hebbian takes with its share of the pretraining.
  strong:
    model:
      class_path: FineTuner
      init_args:
        batch_norm: true
        optimizer:
          class_path: SGD
          init_args: {lr: 0.06, momentum: 0.9, nesterov: true, weight_decay: 0.005}
        schedule: one_cycle
        label_smoothing: 0.2
        augmentation: {rotation: 8, scale: 0.2, shift: 0.12, flip: true, colour: 0.15}
    epochs: 100
    batch_size: 50
  ridge:
    model: {class_path: RidgeProbe, init_args: {flips: true}}
    steps: 1

methods:
  hebbian: {network: competitive, stages: [pretrain: unlabelled, probe: ridge]}
  strong-scratch: {stages: [finetune: strong]}
  random-probe: {network: competitive, stages: [probe: ridge]}
