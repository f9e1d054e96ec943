# Any images, grey or colour, through a quantum convolution, pooling and binary votes, with no
# backprop. It takes a circuit for every filter and pixel, so it is a model for simulation.
model:
  binarizer:
    class_path: Binarizer
    init_args: {levels: 2, edges: 2, outlines: true, max_pixels: 1024}
  head: {class_path: ConvHead, init_args: {filters: 1024, kernel_size: 5, cells: 4}}
  rule: {class_path: CounterRule, init_args: {lr: 0.03, margin: 0.125}}
  monitor: null
data:
  class_path: DigitsDataModule
  init_args: {batch_size: 256}
trainer:
  # Whichever comes first: a small data set gets the epochs, and a large one the steps.
  max_epochs: 30
  max_steps: 3000
  check_val_every_n_epoch: 5
