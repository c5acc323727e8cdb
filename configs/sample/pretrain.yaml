# Pretrains a small deep belief network on the embedded digits, in seconds.
model:
  class_path: Pretrainer
  init_args:
    layers:
      h1:
        layer: {class_path: Dense, init_args: {size: 256}}
        epochs: 15
        lr: 0.05
      h2:
        layer: {class_path: Dense, init_args: {size: 256}}
        epochs: 15
        lr: 0.05
data:
  class_path: Sample
  init_args: {batch_size: 50}
