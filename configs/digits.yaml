# Digits, ten classes, with its authors' hold-out. Four grey levels: 8 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 4}}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 64, pooling: 0.7}}
  rule: {class_path: CounterRule, init_args: {lr: 0.05}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 8, shift: 0.05, zoom: 0.08, shear: 8}
  monitor: null
data:
  class_path: DigitsDataModule
trainer:
  max_epochs: 100
  check_val_every_n_epoch: 5
