# The demo: does pretraining help on 3,000 digits, of which few have labels?
data: Sample
labels: [50, 200, 1000]
folds: 3

networks:
  cdbn:
    batch_size: 16
    layers:
      conv1:
        layer:
          class_path: Convolutional
          init_args:
            filters: 16
            kernel: 7
            pool: 2
            hidden: NoisyReLU
            visible: {class_path: Gaussian, init_args: {sigma: 0.4, energy: denoising}}
        rule: {class_path: DenoisingScoreMatching, init_args: {noise: 0.4}}
        epochs: 3
        optimizer: adam
        lr: 0.001
        schedule: linear
      conv2:
        layer:
          class_path: Convolutional
          init_args:
            filters: 32
            kernel: 5
            pool: 3
            pool_stride: 2
            hidden: NoisyReLU
            visible: NoisyReLU
        epochs: 3
        optimizer: adam
        lr: 0.001
        schedule: linear
  pixels:
    layers: {}

# Each learning rate is the one that validated best for the control that uses the recipe.
recipes:
  plain:
    model:
      class_path: FineTuner
      init_args:
        optimizer: {class_path: SGD, init_args: {lr: 0.01, momentum: 0.9}}
    steps: 500
    batch_size: 25
    callbacks:
      - {class_path: Rollback, init_args: {every: 100, unit: batch}}
  strong:
    model:
      class_path: FineTuner
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.01, weight_decay: 0.05}}
        schedule: one_cycle
        label_smoothing: 0.1
        augmentation: {rotation: 12, scale: 0.15, shear: 12, shift: 0.08}
    steps: 500
    batch_size: 25
  softmax:
    model:
      class_path: LinearProbe
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.003}}
        schedule: cosine
    steps: 500
    batch_size: 25

methods:
  linear: {network: pixels, stages: [probe: softmax]}
  scratch: {stages: [finetune: plain]}
  pretrained: {stages: [pretrain: unlabelled, finetune: plain]}
  strong-scratch: {stages: [finetune: strong]}
  strong-pretrained: {stages: [pretrain: unlabelled, finetune: strong]}
  probe: {stages: [pretrain: unlabelled, probe: softmax]}
