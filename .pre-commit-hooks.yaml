- id: osdc-check
  name: osdc check
  description: Find what a deploy of the runner fleet would break.
  entry: osdc
  args: [check]
  language: python
  files: (^|/)(clusters\.ya?ml$|modules/)
  pass_filenames: false
