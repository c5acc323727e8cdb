# A slice of white/llr: two transitions, one topology and up to 8,000 examples.
data: MNIST
labels: [50, 100, 150, 200, 250, 300, 500, 1000, 2000, 4000, 8000]
increments: [50, 100, 150, 200, 250, 300, 500, 1000, 2000, 4000]
folds: 1
contrasts: [[llr, pretrained], [llr, linear]]

methods:
  llr: {stages: [pretrain: source, reinitialise: [h1], finetune: one-pass]}
  pretrained: {stages: [pretrain: increment, finetune: one-pass]}
  linear: {network: pixels, stages: [finetune: one-pass]}

networks:
  50-50-200: &dbn
    preprocessing: [Standardisation]
    batch_size: 10
    shuffle: false
    layers:
      h1:
        layer: {class_path: Dense, init_args: {size: 50, visible: Gaussian}}
        lr: 0.003
        l2: 0.0002
      h2: &upper
        layer: {class_path: Dense, init_args: {size: 50}}
        rule: {class_path: ContrastiveDivergence, init_args: {reconstruction: sample}}
        inputs: samples
        lr: 0.003
        l2: 0.0002
      h3: {<<: *upper, layer: {class_path: Dense, init_args: {size: 200}}}
  pixels: {<<: *dbn, layers: {}}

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
      - {class_path: Rollback, init_args: {every: 2, unit: batch}}

transitions:
  both_ways: true
  per_class: 4506
  pairs:
    - [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
