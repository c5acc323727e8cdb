# Probes the sigmoid CDBN that Haavisto starts from, his ReLU CDBN, and each with random filters.
data: MNIST
labels: [1000, 50000]
folds: {1000: 5, 50000: 1}
pretrain_once: true

networks:
  sigmoid:
    batch_size: 16
    layers:
      conv1: &sparse
        layer:
          class_path: Convolutional
          init_args: {filters: 48, kernel: 9, pool: 2, hidden: ProbabilisticMaxPooling}
        rule: {class_path: ContrastiveDivergence, init_args: {sparsity: {target: 0.01, cost: 3}}}
        visible_bias: data
        optimizer: adam
        lr: 0.03
        schedule: linear
      conv2:
        <<: *sparse
        layer:
          class_path: Convolutional
          init_args: {filters: 48, kernel: 7, padding: full, pool: 2, hidden: ProbabilisticMaxPooling}
        lr: 0.005
  relu:
    batch_size: 16
    layers:
      conv1:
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
      conv2:
        layer:
          class_path: Convolutional
          init_args:
            {filters: 48, kernel: 7, padding: full, pool: 2, hidden: NoisyReLU, visible: NoisyReLU}
        rule: ContrastiveDivergence
        init: {distribution: uniform, scale: 0.01}
        optimizer: adam
        lr: 0.0003
        schedule: linear

recipes:
  softmax:
    model:
      class_path: LinearProbe
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.003, weight_decay: 0.05}}
        schedule: cosine
    steps: 1500
    epochs: 10
    batch_size: 64

methods:
  sigmoid-random: {network: sigmoid, stages: [probe: softmax]}
  sigmoid-probe: {network: sigmoid, stages: [pretrain: unlabelled, probe: softmax]}
  relu-random: {network: relu, stages: [probe: softmax]}
  relu-probe: {network: relu, stages: [pretrain: unlabelled, probe: softmax]}

contrasts: [[sigmoid-probe, relu-probe]]
