reference: blend.py:frob_reference
args:
  x: [M, N]
  y: [M, N]
cases:
  - id: known-answer
    args:
      x: [[1, 2]]
      y: [[3, 4]]
    expect: [[7, 10]]
