# A W&B sweep of which layers to reinitialise in a transfer.
program: lit_pretrain
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - trial
  - --config=sample/transfer
  - --methods=[strong-llr]
  - --labels=[500]
  - --wandb
  - ${args}
method: grid
metric: {name: val_error, goal: minimize}
parameters:
  methods.strong-llr.stages.1.reinitialise:
    values: [[], [h1], [h2], [h3], [h1, h2], [h1, h3], [h2, h3], [h1, h2, h3]]
