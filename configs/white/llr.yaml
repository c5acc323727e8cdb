# White's main study: LLR against the DBN and linear controls, on 44 transitions of MNIST.
data: MNIST
labels: [50, 100, 150, 200, 250, 300, 500, 1000, 2000, 4000, 8000, 16000, 22530]
increments: [50, 100, 150, 200, 250, 300, 500, 1000, 2000, 4000, 8000, 16000]
folds: 1
topologies: [50-200, 50-50-200, 100-100-400, 100-100-100-400]
contrasts: [[llr, pretrained], [llr, linear]]

methods:
  llr: {stages: [pretrain: source, reinitialise: [h1], finetune: one-pass]}
  pretrained: {stages: [pretrain: increment, finetune: one-pass]}
  linear: {network: pixels, stages: [finetune: one-pass]}

networks:
  50-200: &dbn
    preprocessing: [Standardisation]
    batch_size: 10
    shuffle: false
    layers:
      h1: &h1-50
        layer: {class_path: Dense, init_args: {size: 50, visible: Gaussian}}
        lr: 0.003
        l2: 0.0002
      h2: &upper-200
        layer: {class_path: Dense, init_args: {size: 200}}
        rule: {class_path: ContrastiveDivergence, init_args: {reconstruction: sample}}
        inputs: samples
        lr: 0.003
        l2: 0.0002
  50-50-200:
    <<: *dbn
    layers:
      h1: *h1-50
      h2: {<<: *upper-200, layer: {class_path: Dense, init_args: {size: 50}}}
      h3: *upper-200
  100-100-400:
    <<: *dbn
    layers:
      h1: &h1-100 {<<: *h1-50, layer: {class_path: Dense, init_args: {size: 100, visible: Gaussian}}}
      h2: &upper-100 {<<: *upper-200, layer: {class_path: Dense, init_args: {size: 100}}}
      h3: &upper-400 {<<: *upper-200, layer: {class_path: Dense, init_args: {size: 400}}}
  100-100-100-400:
    <<: *dbn
    layers: {h1: *h1-100, h2: *upper-100, h3: *upper-100, h4: *upper-400}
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
      - {class_path: Rollback, init_args: {every: 4, unit: batch}}

transitions:
  both_ways: true
  per_class: 4506
  pairs:
    - [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    - [[0, 1, 2, 4, 8], [3, 5, 6, 7, 9]]
    - [[0, 2, 3, 5, 7], [1, 4, 6, 8, 9]]
    - [[0, 2, 4, 6, 8], [1, 3, 5, 7, 9]]
    - [[1, 2, 3, 4, 5], [0, 6, 7, 8, 9]]
    - [[0, 3, 6, 8, 9], [1, 2, 4, 5, 7]]
    - [[0, 2, 5, 8, 9], [1, 3, 4, 6, 7]]
    - [[0, 1, 2, 3, 8], [4, 5, 6, 7, 9]]
    - [[2, 4, 5, 8, 9], [0, 1, 3, 6, 7]]
    - [[0, 1, 4, 6, 9], [2, 3, 5, 7, 8]]
    - [[0, 1, 5, 6, 7], [2, 3, 4, 8, 9]]
    - [[4, 5, 6, 7, 8], [0, 1, 2, 3, 9]]
    - [[2, 3, 4, 5, 6], [0, 1, 7, 8, 9]]
    - [[1, 2, 3, 4, 8], [0, 5, 6, 7, 9]]
    - [[1, 4, 5, 6, 9], [0, 2, 3, 7, 8]]
    - [[1, 2, 4, 5, 8], [0, 3, 6, 7, 9]]
    - [[0, 1, 6, 8, 9], [2, 3, 4, 5, 7]]
    - [[2, 3, 6, 7, 9], [0, 1, 4, 5, 8]]
    - [[1, 3, 7, 8, 9], [0, 2, 4, 5, 6]]
    - [[0, 1, 3, 5, 7], [2, 4, 6, 8, 9]]
    - [[1, 2, 6, 7, 9], [0, 3, 4, 5, 8]]
    - [[0, 2, 3, 6, 7], [1, 4, 5, 8, 9]]
