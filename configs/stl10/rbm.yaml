# Convolutional RBMs on STL-10's ten official folds, against their controls.
data:
  class_path: STL10
  init_args: {size: 48, unlabelled: train}
labels: [1000]
folds: 10
pretrain_once: true  # As the official protocol has it.

networks:
  deep:
    preprocessing: [{class_path: PatchWhitening, init_args: {epsilon: 0.01}}]
    batch_size: 25
    layers:
      conv1: &plan
        layer:
          class_path: Convolutional
          init_args: &units
            filters: 32
            kernel: 3
            pool: 2
            hidden: NoisyReLU
            visible: {class_path: Gaussian, init_args: {sigma: 0.5, energy: denoising}}
        rule: {class_path: DenoisingScoreMatching, init_args: {noise: 0.5}}
        optimizer: adam
        lr: 0.001
        schedule: linear
      conv2:
        <<: *plan
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 64}}
      conv3:
        <<: *plan
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 96, padding: same, pool: 1}}
      conv4:
        <<: *plan
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 128}}
      conv5:
        <<: *plan
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 192, padding: same, pool: 4}}
  # A probe does far better on one wide layer than on the top of a deep stack.
  wide:
    preprocessing: [PatchWhitening]
    batch_size: 10
    layers:
      conv1:
        <<: *plan
        layer:
          class_path: Convolutional
          init_args:
            {<<: *units, filters: 400, kernel: 6, stride: 2, pool: 10, pool_stride: 6, pooling: average}
        patches: {size: 6, count: 60}
        epochs: 8

recipes:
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
    epochs: 40
    batch_size: 50
  softmax:
    model:
      class_path: LinearProbe
      init_args:
        optimizer: {class_path: Adam, init_args: {lr: 0.001}}
        schedule: cosine
        l2: 0.1
    epochs: 40
    batch_size: 100

methods:
  strong-scratch: {stages: [finetune: strong]}
  strong-pretrained: {stages: [pretrain: unlabelled, finetune: strong]}
  random-probe: {network: wide, stages: [probe: softmax]}
  probe: {network: wide, stages: [pretrain: unlabelled, probe: softmax]}
