# BreastMNIST at 16x16 pixels and eight grey levels: 11 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 8, size: 16}}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 128, pooling: 0.8}}
  rule: {class_path: CounterRule, init_args: {lr: 0.03, sharpness: 2, flip_rate: 0}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 5, shift: 0.08, zoom: 0.15, shear: 5, mirror: true, reflect: true}
  monitor: null
data:
  class_path: FileDataModule
  init_args: {source: breastmnist}
trainer:
  max_epochs: 200
  check_val_every_n_epoch: 10
