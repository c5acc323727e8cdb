# LLR against controls that are trained as well as it is, on 10 transitions of MNIST.
data: MNIST
labels: [100, 2000, 8000]
folds: 1
contrasts:
  - [llr, pretrained]
  - [llr, reuse]
  - [llr, strong-scratch]
  - [strong-llr, strong-reuse]

methods:
  llr: {stages: [pretrain: source, reinitialise: [h1], finetune: plain]}
  reuse: {stages: [pretrain: source, finetune: plain]}
  pretrained: {stages: [pretrain: train, finetune: plain]}
  scratch: {stages: [finetune: plain]}
  linear: {network: pixels, stages: [finetune: softmax]}
  strong-llr: {network: relu, stages: [pretrain: source, reinitialise: [h1], finetune: strong]}
  strong-reuse: {network: relu, stages: [pretrain: source, finetune: strong]}
  strong-pretrained: {network: relu, stages: [pretrain: train, finetune: strong]}
  strong-scratch: {network: relu, stages: [finetune: strong]}

networks:
  sigmoid:
    preprocessing: [Standardisation]
    batch_size: 50
    layers:
      h1: &bottom
        layer: {class_path: Dense, init_args: {size: 50, visible: Gaussian}}
        min_steps: 2000
        lr: 0.02
        l2: 0.0002
        schedule: linear
      h2: &upper
        <<: *bottom
        layer: {class_path: Dense, init_args: {size: 50}}
        lr: 0.05
      h3: {<<: *upper, layer: {class_path: Dense, init_args: {size: 200}}}
  relu:
    batch_size: 50
    layers:
      h1: &rectified
        layer:
          class_path: Dense
          init_args:
            size: 50
            hidden: NoisyReLU
            visible: {class_path: Gaussian, init_args: {sigma: 0.4}}
        min_steps: 2000
        optimizer: adam
        lr: 0.002
        schedule: linear
      h2:
        <<: *rectified
        layer: {class_path: Dense, init_args: {size: 50, visible: NoisyReLU, hidden: NoisyReLU}}
      h3:
        <<: *rectified
        layer: {class_path: Dense, init_args: {size: 200, visible: NoisyReLU, hidden: NoisyReLU}}
  pixels: {preprocessing: [Standardisation], layers: {}}

# The learning rates were chosen on the validation data of two other transitions.
recipes:
  plain: &plain
    model:
      class_path: FineTuner
      init_args: &adamw
        statistics: train
        optimizer: {class_path: AdamW, init_args: {lr: 0.01, weight_decay: 0.05}}
        schedule: one_cycle
        label_smoothing: 0.1
    steps: 2000
    batch_size: 50
    callbacks:
      - {class_path: Rollback, init_args: {every: 50, unit: batch}}
  strong:
    <<: *plain
    model:
      class_path: FineTuner
      init_args:
        <<: *adamw
        augmentation: {rotation: 12, scale: 0.12, shear: 10, shift: 0.06}
  softmax:
    <<: *plain
    model:
      class_path: FineTuner
      init_args:
        <<: *adamw
        optimizer: {class_path: AdamW, init_args: {lr: 0.003, weight_decay: 0.05}}

transitions:
  both_ways: true
  per_class: 4506
  pairs:
    - [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    - [[0, 1, 2, 4, 8], [3, 5, 6, 7, 9]]
    - [[0, 2, 3, 5, 7], [1, 4, 6, 8, 9]]
    - [[0, 2, 4, 6, 8], [1, 3, 5, 7, 9]]
    - [[1, 2, 3, 4, 5], [0, 6, 7, 8, 9]]
