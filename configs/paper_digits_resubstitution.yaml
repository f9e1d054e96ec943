# One classifier of the paper's Tables 3 and 4: Digits, tested on its training data.
model:
  binarizer: {class_path: Binarizer, init_args: {threshold: 10}}
  head: {class_path: ThresholdHead, init_args: {threshold: 0.2}}
  rule: {class_path: PaperRule, init_args: {lr_positive: 0.03, lr_negative: 0.03}}
  shots: 8192
data:
  class_path: DigitsDataModule
  # Set negative to null for one class against all others.
  init_args: {split: resubstitution, positive: 3, negative: 0}
trainer:
  max_epochs: 10
