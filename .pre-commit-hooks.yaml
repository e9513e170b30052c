- id: loadaudit
  name: loadaudit
  description: Lint PyTorch data-loading code.
  entry: loadaudit check --force-exclude
  language: python
  types_or: [python, jupyter]
  # One run uses every core, and shares what it learns of other files.
  require_serial: true
  minimum_pre_commit_version: "2.9.0"
