# RetinaMNIST at 8x8 pixels, three colours and five levels: 10 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 5, size: 8, per_pixel: true}}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 16}}
  rule: {class_path: CounterRule, init_args: {sharpness: 1.5}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 6, shift: 0.04, zoom: 0.07, shear: 6, mirror: true}
  monitor: null
data:
  class_path: FileDataModule
  init_args: {source: retinamnist}
trainer:
  max_epochs: 50
  check_val_every_n_epoch: 5
