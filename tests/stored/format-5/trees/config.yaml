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
    layers: {}
    preprocessing: null
    batch_size: 128
    shuffle: true
    callbacks: null
recipes: {}
methods:
  trees:
    stages:
    - pretrain: null
      reinitialise: null
      finetune: null
      probe: null
      rival:
        class_path: lit_pretrain.rivals.GradientBoosting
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
