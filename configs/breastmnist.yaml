# BreastMNIST at 12x12 pixels and 14 grey levels: 11 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 14, size: 12}}
  head:
    class_path: PooledHead
    init_args: {neurons_per_class: 128, pooling: 0.8, class_weight: balanced}
  rule: {class_path: CounterRule, init_args: {lr: 0.03, sharpness: 1, flip_rate: 0}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 8, shift: 0.1, zoom: 0.2, shear: 8, mirror: true, reflect: true}
  monitor: null
data:
  class_path: FileDataModule
  init_args: {source: breastmnist}
trainer:
  max_epochs: 160
  check_val_every_n_epoch: 10
