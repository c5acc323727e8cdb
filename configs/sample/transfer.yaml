# The default transfer study: do the digits 0 to 4 help with 5 to 9? Its recipe is white/fair's.
data:
  class_path: Subdomains
  init_args: {whole: Sample, target_classes: [5, 6, 7, 8, 9]}
labels: [50, 500]
folds: 3
contrasts: [[strong-llr, strong-reuse]]

methods:
  strong-scratch: {stages: [finetune: strong]}
  strong-pretrained: {stages: [pretrain: unlabelled, finetune: strong]}
  strong-reuse: {stages: [pretrain: source, finetune: strong]}
  strong-llr: {stages: [pretrain: source, reinitialise: [h1], finetune: strong]}

networks:
  relu:
    batch_size: 50
    layers:
      h1: &rectified
        layer:
          class_path: Dense
          init_args:
            size: 50
            hidden: NoisyReLU
            visible: {class_path: Gaussian, init_args: {sigma: 0.4}}
        min_steps: 2000
        optimizer: adam
        lr: 0.002
        schedule: linear
      h2:
        <<: *rectified
        layer: {class_path: Dense, init_args: {size: 50, visible: NoisyReLU, hidden: NoisyReLU}}
      h3:
        <<: *rectified
        layer: {class_path: Dense, init_args: {size: 200, visible: NoisyReLU, hidden: NoisyReLU}}

recipes:
  strong:
    model:
      class_path: FineTuner
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.01, weight_decay: 0.05}}
        schedule: one_cycle
        label_smoothing: 0.1
        augmentation: {rotation: 12, scale: 0.12, shear: 10, shift: 0.06}
    steps: 2000
    batch_size: 50
    callbacks:
      - {class_path: Rollback, init_args: {every: 50, unit: batch}}
