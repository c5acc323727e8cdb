seed_everything: 0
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
    labels: null
    fold: 0
    batch_size: 128
    shuffle: true
    split_seed: 0
    earlier_labels: 0
    source: null
    metric: auto
labels:
- pool
networks:
  net:
    layers:
      h1:
        layer:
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
        rule: null
        epochs: 1
        min_steps: 0
        optimizer: sgd
        lr: 0.01
        momentum: 0.9
        schedule: constant
        l1: 0.0
        l2: 0.0
        inputs: means
        init: null
        patches: null
        visible_bias: zero
        from_layer: null
    preprocessing: null
    batch_size: 128
    shuffle: true
    callbacks: null
recipes:
  plain:
    model:
      class_path: lit_pretrain.FineTuner
      init_args:
        dropout: 0.0
        augmentation: null
        batch_norm: false
        frozen: null
        layers: null
        preprocessing: null
        pretrained: null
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
    steps: 5
    epochs: null
    batch_size: 64
    shuffle: true
    callbacks: null
methods:
  scratch:
    stages:
    - pretrain: null
      reinitialise: null
      finetune: plain
      probe: null
      rival: null
    network: null
  pretrained:
    stages:
    - pretrain: unlabelled
      reinitialise: null
      finetune: null
      probe: null
      rival: null
    - pretrain: null
      reinitialise: null
      finetune: plain
      probe: null
      rival: null
    network: null
folds: 2
drop_after: null
pretrain_once: false
topologies: null
only_methods: null
increments: null
transitions: null
contrasts: null
accelerator: auto
precision: 32-true
