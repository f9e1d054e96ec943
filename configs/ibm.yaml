# Add on top of another config: circuits run on a real IBM device, at your account's expense.
# The account comes from Qiskit's own store; see docs/devices.md. Try --dry_run first.
model:
  sampler:
    class_path: qtorch_perceptron.samplers.ibm
    init_args:
      backend: ibm_fez
  noise: null
  synthesis: compact
  shots: null  # those that the model was made for, or else 1,024
  pack: true
  time_budget: 300  # seconds: half of the free plan's month
