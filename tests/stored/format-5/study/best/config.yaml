seed_everything: 0
model:
  class_path: lit_pretrain.FineTuner
  init_args:
    dropout: 0.0
    augmentation: null
    batch_norm: false
    frozen: null
    layers:
      h1:
        class_path: lit_pretrain.layers.Dense
        init_args:
          size: 3
          visible:
            class_path: lit_pretrain.layers.Gaussian
            init_args:
              sigma: 1.0
              learn_sigma: false
              min_sigma: 0.01
              energy: classic
          hidden: null
    preprocessing: null
    pretrained: study/stages/97113c4f5b9d33b947327947.best.ckpt
    refit_preprocessing: false
    statistics: unlabelled
    split: train
    init: null
    head_init: null
    optimizer: null
    schedule: constant
    lr_scheduler: null
    lr_scheduler_interval: epoch
    l1: 0.0
    l2: 0.0
    label_smoothing: 0.0
    metrics: null
data:
  class_path: lit_pretrain.datamodules.Files
  init_args:
    path: table.csv
    unlabeled: null
    test: null
    source_path: null
    label: null
    id: null
    ignore: null
    roles: null
    group: null
    decimal: null
    task: auto
    image_size: null
    folds: 2
    time: null
    copies: auto
    missing_labels: null
    case: auto
    encoding: null
    channels: null
    exclude: null
    folders: auto
    largest_side: null
    inner_validation: false
    label_lists: null
    label_pattern: null
    header: true
    sheet: null
    dates: null
    signal: null
    labels: all
    fold: 2
    batch_size: 64
    shuffle: true
    split_seed: 0
    earlier_labels: 0
    source: null
    metric: auto
trainer:
  max_steps: 5
  limit_val_batches: 0
  callbacks: []
  precision: 32-true
