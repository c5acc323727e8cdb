# White's other methods: reuse, target pretraining, reset masks, mixing, mSDA, re-representation.
data: MNIST
labels: [100, 500, 2000, 8000]
increments: [100, 500, 2000]
folds: 1
contrasts:
  - [llr, reuse]
  - [reuse, pretrained]
  - [llr-target, llr]
  - [llr-target, pretrained]
  - [reuse-target, pretrained]
  - [mixed, llr]
  - [msda-reset-h2, msda-reset-h1]
  - [msda-pretrained, pretrained]
  - [cross-dbn, control-dbn]
  - [cross-mda-0.05, control-mda-0.05]
  - [control-mda-0.05, linear]

methods:
  llr: {stages: [pretrain: source, reinitialise: [h1], finetune: one-pass]}
  pretrained: {stages: [pretrain: increment, finetune: one-pass]}
  linear: {network: pixels, stages: [finetune: one-pass]}

  # Appendix E and section 6.7.
  reuse: {stages: [pretrain: source, finetune: one-pass]}
  reuse-target: {stages: [pretrain: source, pretrain: increment, finetune: one-pass]}
  llr-target: {stages: [pretrain: source, reinitialise: [h1], pretrain: increment, finetune: one-pass]}
  reset-h2: {stages: [pretrain: source, reinitialise: [h2], finetune: one-pass]}
  reset-h3: {stages: [pretrain: source, reinitialise: [h3], finetune: one-pass]}
  reset-h1-h2: {stages: [pretrain: source, reinitialise: [h1, h2], finetune: one-pass]}
  reset-h1-h3: {stages: [pretrain: source, reinitialise: [h1, h3], finetune: one-pass]}
  reset-h2-h3: {stages: [pretrain: source, reinitialise: [h2, h3], finetune: one-pass]}
  reset-all: {stages: [pretrain: source, reinitialise: [h1, h2, h3], finetune: one-pass]}

  # Section 7.1.
  mixed: {stages: [pretrain: mixed, finetune: one-pass]}
  mixed-llr: {stages: [pretrain: mixed, reinitialise: [h1], finetune: one-pass]}

  # Appendix F.
  msda-pretrained: {network: msda, stages: [pretrain: train, finetune: one-pass]}
  msda-reuse: {network: msda, stages: [pretrain: source, finetune: one-pass]}
  msda-reset-h1: {network: msda, stages: [pretrain: source, reinitialise: [h1], finetune: one-pass]}
  msda-reset-h2: {network: msda, stages: [pretrain: source, reinitialise: [h2], finetune: one-pass]}

  # Appendix G.
  cross-dbn: {network: rbm, stages: [pretrain: source, probe: softmax]}
  control-dbn: {network: rbm, stages: [pretrain: increment, probe: softmax]}
  cross-mda-0: {network: mda-0, stages: [pretrain: source, probe: softmax]}
  cross-mda-0.05: {network: mda-0.05, stages: [pretrain: source, probe: softmax]}
  cross-mda-0.2: {network: mda-0.2, stages: [pretrain: source, probe: softmax]}
  cross-mda-0.5: {network: mda-0.5, stages: [pretrain: source, probe: softmax]}
  control-mda-0: {network: mda-0, stages: [pretrain: train, probe: softmax]}
  control-mda-0.05: {network: mda-0.05, stages: [pretrain: train, probe: softmax]}

networks:
  50-50-200: &dbn
    preprocessing: [Standardisation]
    batch_size: 10
    shuffle: false
    layers:
      h1: &bottom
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
  rbm:
    <<: *dbn
    layers:
      h1: {<<: *bottom, layer: {class_path: Dense, init_args: {size: 100, visible: Gaussian}}}
  msda: &msda
    preprocessing: [Standardisation]
    batch_size: 1000
    layers:
      h1: &mda
        layer: {class_path: Dense, init_args: {visible: Gaussian}}
        rule: {class_path: MarginalisedDenoising, init_args: {noise: 0.5}}
      h2: *mda
  mda-0.5: {<<: *msda, layers: {h1: *mda}}
  mda-0.2:
    <<: *msda
    layers:
      h1: {<<: *mda, rule: {class_path: MarginalisedDenoising, init_args: {noise: 0.2}}}
  mda-0.05:
    <<: *msda
    layers:
      h1: {<<: *mda, rule: {class_path: MarginalisedDenoising, init_args: {noise: 0.05}}}
  mda-0:
    <<: *msda
    layers:
      h1: {<<: *mda, rule: {class_path: MarginalisedDenoising, init_args: {noise: 0}}}

recipes:
  one-pass: &one-pass
    model:
      class_path: FineTuner
      init_args: &sgd
        split: increment
        statistics: train
        optimizer: {class_path: SGD, init_args: {lr: 0.01, momentum: 0.9, weight_decay: 0.0002}}
    epochs: 1
    batch_size: 5
    shuffle: false
    callbacks:
      - {class_path: Rollback, init_args: {every: 10, unit: batch}}
  softmax:
    <<: *one-pass
    model: {class_path: LinearProbe, init_args: {<<: *sgd, scale_features: false}}

transitions:
  both_ways: true
  per_class: 4506
  pairs:
    - [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    - [[0, 1, 2, 4, 8], [3, 5, 6, 7, 9]]
    - [[0, 2, 3, 5, 7], [1, 4, 6, 8, 9]]
