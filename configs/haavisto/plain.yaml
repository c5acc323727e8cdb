# Haavisto's Table 1: a CNN against two CDBNs, fine-tuned by plain SGD.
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
  plain:
    model:
      class_path: FineTuner
      init_args:
        init: {distribution: uniform, scale: 0.05}
        head_init: {distribution: uniform, scale: 0.05}
        optimizer: {class_path: SGD, init_args: {lr: 0.05}}
    epochs: 300
    batch_size: 128
    callbacks:
      - {class_path: Rollback, init_args: {every: 10}}

methods:
  cnn: {stages: [finetune: plain]}
  cdbn: {stages: [pretrain: unlabelled, finetune: plain]}
  cdbn-dropout: {network: cdbn-dropout, stages: [pretrain: unlabelled, finetune: plain]}

contrasts: [[cdbn-dropout, cnn], [cdbn-dropout, cdbn]]
