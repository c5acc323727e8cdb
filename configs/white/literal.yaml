# A slice of white/llr with no shortcut: pretraining one by one, and a check after every batch.
data: MNIST
labels: [50, 100, 150, 200, 250, 300, 500, 1000, 2000, 4000, 8000]
increments: [50, 100, 150, 200, 250, 300, 500, 1000, 2000, 4000]
folds: 1
topologies: [50-50-200, 100-100-400, 100-100-400-papers-rate]
contrasts: [[llr, pretrained]]

methods:
  llr: {stages: [pretrain: source, reinitialise: [h1], finetune: one-pass]}
  pretrained: {stages: [pretrain: increment, finetune: one-pass]}

networks:
  # A tenth of white/llr's rate, for batches a tenth of the size.
  50-50-200: &dbn
    preprocessing: [Standardisation]
    batch_size: 1
    shuffle: false
    layers:
      h1: &bottom
        layer: {class_path: Dense, init_args: {size: 50, visible: Gaussian}}
        lr: 0.0003
        l2: 0.0002
      h2: &upper
        layer: {class_path: Dense, init_args: {size: 50}}
        rule: {class_path: ContrastiveDivergence, init_args: {reconstruction: sample}}
        inputs: samples
        lr: 0.0003
        l2: 0.0002
      h3: {<<: *upper, layer: {class_path: Dense, init_args: {size: 200}}}
  100-100-400:
    <<: *dbn
    layers:
      h1: &h1 {<<: *bottom, layer: {class_path: Dense, init_args: {size: 100, visible: Gaussian}}}
      h2: &h2 {<<: *upper, layer: {class_path: Dense, init_args: {size: 100}}}
      h3: &h3 {<<: *upper, layer: {class_path: Dense, init_args: {size: 400}}}
  100-100-400-papers-rate:
    <<: *dbn
    layers:
      h1: {<<: *h1, lr: 0.001}
      h2: {<<: *h2, lr: 0.001}
      h3: {<<: *h3, lr: 0.001}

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
      - {class_path: Rollback, init_args: {every: 1, unit: batch}}

transitions:
  both_ways: true
  per_class: 4506
  pairs:
    - [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    - [[0, 1, 2, 4, 8], [3, 5, 6, 7, 9]]
    - [[0, 2, 3, 5, 7], [1, 4, 6, 8, 9]]
