# Pretrains Haavisto's network as Lee's sigmoid CDBN: sparse, with probabilistic max pooling.
model:
  class_path: Pretrainer
  init_args:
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
data:
  class_path: MNIST
  init_args: {batch_size: 16}
