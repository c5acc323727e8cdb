seed_everything: 0
model:
  class_path: lit_pretrain.modules.RidgeProbe
  init_args:
    flips: null
    turns: null
    crop: null
    scale_features: true
    cache_bytes: 1073741824
    layers:
      kernels:
        class_path: lit_pretrain.layers.RandomKernels
        init_args:
          kernels: 2
    preprocessing:
    - class_path: lit_pretrain.layers.AsSignal
      init_args:
        channels: 1
        channels_last: false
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
data:
  class_path: lit_pretrain.datamodules.Files
  init_args:
    path: signals.tsv
    unlabeled: null
    test: null
    source_path: null
    label: '1'
    id: null
    ignore: null
    roles: null
    group: null
    decimal: null
    task: auto
    image_size: null
    folds: 5
    time: null
    copies: auto
    missing_labels: null
    case: auto
    encoding: null
    channels: null
    exclude: null
    folders: auto
    largest_side: null
    inner_validation: true
    label_lists: null
    label_pattern: null
    header: false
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
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: null
  min_epochs: null
  max_steps: 1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
test_at_end: true
