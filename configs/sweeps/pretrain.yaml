# A W&B sweep of pretraining, judged by the validation error after fine-tuning.
program: lit_pretrain
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - trial
  - --config=sample/compare
  - --methods=[strong-pretrained]
  - --labels=[200]
  - --wandb
  - ${args}
method: bayes
metric: {name: val_error, goal: minimize}
parameters:
  networks.cdbn.layers.conv1.lr: {distribution: log_uniform_values, min: 0.0001, max: 0.003}
  networks.cdbn.layers.conv1.rule.noise: {min: 0.2, max: 0.6}
  networks.cdbn.layers.conv1.layer.filters: {distribution: q_uniform, min: 8, max: 32, q: 8}
  networks.cdbn.layers.conv2.rule.steps: {values: [1, 2]}
  networks.cdbn.layers.conv2.init.scale: {values: [0.01, null]}
