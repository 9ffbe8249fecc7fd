args:
  x: [M]
  lengths: {shape: [N], values: lengths, limit: M}
