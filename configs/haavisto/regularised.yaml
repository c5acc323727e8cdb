# Haavisto's Table 2: the same models, with dropout, augmentation, weight decay and momentum.
data: MNIST
labels: [1000, 5000, all]
folds: {1000: 3, 5000: 1, all: 1}

# The thesis leaves out how long and how fast it pretrains: see docs/haavisto.md.
networks:
  cdbn:
    batch_size: 16
    layers:
      conv1: &conv1
        layer:
          class_path: Convolutional
          init_args:
            filters: 48
            kernel: 9
            pool: 2
            hidden: NoisyReLU
            visible:
              class_path: Gaussian
              init_args: {sigma: 0.4, learn_sigma: true, energy: denoising}
        rule: {class_path: DenoisingScoreMatching, init_args: {noise: 0.4}}
        init: {distribution: uniform, scale: 0.01}
        optimizer: adam
        lr: 0.0002
        l2: 0.3
        schedule: linear
      conv2: &conv2
        layer:
          class_path: Convolutional
          init_args:
            {filters: 48, kernel: 7, padding: full, pool: 2, hidden: NoisyReLU, visible: NoisyReLU}
        rule: ContrastiveDivergence
        init: {distribution: uniform, scale: 0.01}
        optimizer: adam
        lr: 0.0003
        schedule: linear
  cdbn-dropout:
    batch_size: 16
    layers:
      conv1:
        <<: *conv1
        rule: {class_path: DenoisingScoreMatching, init_args: {noise: 0.4, dropout: 0.2}}
      conv2:
        <<: *conv2
        rule: {class_path: ContrastiveDivergence, init_args: {dropout: 0.2}}

recipes:
  regularised:
    model:
      class_path: FineTuner
      init_args:
        init: {distribution: uniform, scale: 0.05}
        head_init: {distribution: uniform, scale: 0.05}
        optimizer: {class_path: SGD, init_args: {lr: 0.05, momentum: 0.5, nesterov: true}}
        dropout: 0.2
        augmentation: {rotation: 8, scale: 0.1}
        l2: 0.0001
    epochs: 300
    batch_size: 128
    callbacks:
      - {class_path: MomentumRamp, init_args: {start: 0.5, end: 0.9, epochs: 150}}
      - {class_path: MaxNorm, init_args: {limit: 2.0}}
      - {class_path: Rollback, init_args: {every: 10}}

methods:
  cnn: {stages: [finetune: regularised]}
  cdbn: {stages: [pretrain: unlabelled, finetune: regularised]}
  cdbn-dropout: {network: cdbn-dropout, stages: [pretrain: unlabelled, finetune: regularised]}

contrasts: [[cdbn-dropout, cnn], [cdbn-dropout, cdbn]]
