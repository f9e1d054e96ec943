# One classifier of the paper's Tables 7 and 8: Semeion, tested on its training data.
model:
  binarizer: {class_path: Binarizer, init_args: {threshold: 0.5}}
  head: {class_path: ThresholdHead, init_args: {threshold: 0.02}}
  rule: {class_path: PaperRule, init_args: {lr_positive: 0.02, lr_negative: 0.02}}
  shots: 8192
data:
  class_path: SemeionDataModule
  # Set negative to null for one class against all others.
  init_args: {split: resubstitution, positive: 3, negative: 0}
trainer:
  max_epochs: 10
