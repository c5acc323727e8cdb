# Our best recipes on MNIST, against their controls.
data: MNIST
labels: [1000, 5000, 50000]
folds: {1000: 5, 5000: 3, 50000: 1}
pretrain_once: true

networks:
  deep:
    batch_size: 32
    layers:
      conv1:
        layer:
          class_path: Convolutional
          init_args:
            filters: 32
            kernel: 5
            pool: 2
            hidden: NoisyReLU
            visible: {class_path: Gaussian, init_args: {sigma: 0.4, energy: denoising}}
        rule: {class_path: DenoisingScoreMatching, init_args: {noise: 0.4}}
        optimizer: adam
        lr: 0.0005
        schedule: linear
      conv2: &plan
        layer:
          class_path: Convolutional
          init_args: &units
            {filters: 64, kernel: 3, padding: same, pool: 2, hidden: NoisyReLU, visible: NoisyReLU}
        rule: ContrastiveDivergence
        optimizer: adam
        lr: 0.0005
        schedule: linear
      conv3:
        <<: *plan
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 96, pool: 1}}
      conv4:
        <<: *plan
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 96, padding: valid}}

recipes:
  strong:
    model:
      class_path: FineTuner
      init_args:
        batch_norm: true
        optimizer: {class_path: AdamW, init_args: {lr: 0.004, weight_decay: 0.1}}
        schedule: one_cycle
        label_smoothing: 0.1
        augmentation: {rotation: 12, scale: 0.15, shear: 12, shift: 0.08}
    steps: 1000
    epochs: 10
    batch_size: 64
  softmax:
    model:
      class_path: LinearProbe
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.01}}
        schedule: cosine
    steps: 1500
    epochs: 5
    batch_size: 64

methods:
  strong-scratch: {stages: [finetune: strong]}
  strong-pretrained: {stages: [pretrain: unlabelled, finetune: strong]}
  random-probe: {stages: [probe: softmax]}
  probe: {stages: [pretrain: unlabelled, probe: softmax]}
