# Fine-tunes that network on 100 labels, from --model.pretrained RUN or from scratch.
model:
  class_path: FineTuner
  init_args:
    layers:
      h1: {class_path: Dense, init_args: {size: 256}}
      h2: {class_path: Dense, init_args: {size: 256}}
    optimizer: {class_path: AdamW, init_args: {lr: 0.003}}
    schedule: one_cycle
data:
  class_path: Sample
  init_args: {labels: 100, batch_size: 25}
trainer:
  max_epochs: 100
  check_val_every_n_epoch: 10
  callbacks:
    - {class_path: Rollback, init_args: {every: 5}}
