version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - errorlint
    - unconvert
  exclusions:
    # Unchecked errors of Close, Flush, os.Remove and printing.
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
