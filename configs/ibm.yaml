# Add on top of another config: circuits run on a real IBM device, at your account's expense.
# The account comes from Qiskit's own store; see docs/devices.md.
model:
  sampler:
    class_path: qtorch_perceptron.samplers.ibm
    init_args:
      backend: ibm_fez
  synthesis: compact
  shots: 1024
  mitigate: true
  shot_budget: 1000000
  journal: journal
