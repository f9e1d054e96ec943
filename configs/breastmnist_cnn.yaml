# A CNN and 6-qubit neurons on BreastMNIST.
model:
  frontend:
    class_path: qtorch_perceptron.nn.SmallCNN
    init_args: {stages: [[8], [16], [32], [64]], pooled: 1, stagger: 2}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 32}}
  rule: {class_path: CounterRule, init_args: {lr: 0.02, sharpness: 2, margin: 0, flip_rate: 0.05}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args:
      {degrees: 15, shift: 0.12, zoom: 0.25, shear: 10, mirror: true, reflect: true, smooth: false}
  frontend_lr: 0.002
  monitor: null
data:
  class_path: FileDataModule
  init_args: {source: breastmnist, batch_size: 39}
trainer:
  max_epochs: 250
  check_val_every_n_epoch: 10
