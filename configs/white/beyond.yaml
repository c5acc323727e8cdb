# LLR where White left off: a 500-500-2000 network, a convolutional stack and repeated seeds.
data: MNIST
labels: [500, 2000, 8000]
increments: [500, 2000]
folds: 3
topologies: [500-500-2000, convolutional]
contrasts: [[llr, pretrained], [llr, reuse]]

methods:
  llr: {stages: [pretrain: source, reinitialise: [h1], finetune: one-pass]}
  reuse: {stages: [pretrain: source, finetune: one-pass]}
  pretrained: {stages: [pretrain: increment, finetune: one-pass]}

networks:
  500-500-2000:
    preprocessing: [Standardisation]
    batch_size: 10
    shuffle: false
    layers:
      h1:
        layer: {class_path: Dense, init_args: {size: 500, visible: Gaussian}}
        lr: 0.001
        l2: 0.0002
      h2: &upper
        layer: {class_path: Dense, init_args: {size: 500}}
        rule: {class_path: ContrastiveDivergence, init_args: {reconstruction: sample}}
        inputs: samples
        lr: 0.001
        l2: 0.0002
      h3: {<<: *upper, layer: {class_path: Dense, init_args: {size: 2000}}}
  convolutional:
    batch_size: 10
    shuffle: false
    layers:
      h1:
        layer:
          class_path: Convolutional
          init_args:
            filters: 16
            kernel: 7
            pool: 2
            hidden: NoisyReLU
            visible: {class_path: Gaussian, init_args: {sigma: 0.4, energy: denoising}}
        rule: DenoisingScoreMatching
        optimizer: adam
        lr: 0.0005
      h2:
        layer:
          class_path: Convolutional
          init_args: {filters: 32, kernel: 5, pool: 2, hidden: NoisyReLU, visible: NoisyReLU}
        optimizer: adam
        lr: 0.001

recipes:
  one-pass:
    model:
      class_path: FineTuner
      init_args:
        split: increment
        statistics: train
        optimizer: {class_path: SGD, init_args: {lr: 0.01, momentum: 0.9, weight_decay: 0.0002}}
    epochs: 1
    batch_size: 5
    shuffle: false
    callbacks:
      - {class_path: Rollback, init_args: {every: 20, unit: batch}}

transitions:
  both_ways: true
  per_class: 4506
  pairs:
    - [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
