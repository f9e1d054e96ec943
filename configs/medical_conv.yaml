# The convolution for small medical sets, whose classes differ in texture: small patches, and many
# levels and edges. For RetinaMNIST, add --data retinamnist.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 6, edges: 3, max_pixels: 1024}}
  head: {class_path: ConvHead, init_args: {filters: 1024, kernel_size: 3, active: 0.25}}
  rule: {class_path: CounterRule, init_args: {lr: 0.03, sharpness: 1, margin: 0.125}}
  monitor: null
data:
  class_path: FileDataModule
  init_args: {source: breastmnist}
trainer:
  max_epochs: 20
  check_val_every_n_epoch: 5
