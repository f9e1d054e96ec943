# Digits, ten classes, with its authors' hold-out. Four grey levels: 8 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 4}}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 128, pooling: 0.7}}
  rule: {class_path: CounterRule, init_args: {lr: 0.05, sharpness: 5}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 10, shift: 0.07, zoom: 0.12, shear: 12}
  monitor: null
data:
  class_path: DigitsDataModule
trainer:
  max_epochs: 100
  check_val_every_n_epoch: 5
