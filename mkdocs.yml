site_name: clampz
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Getting started: index.md
  - Choosing a method: methods.md
  - What is guaranteed, and why: guarantees.md
  - Command line: command-line.md
  - Files and other libraries: formats.md
  - Python API: api.md
  - Variational methods and clamping: variational.md
  - Samples, the best assignment and temperature: queries.md
  - Likelihood and fitting: learning.md
  - Theory: theory.md
  - The paper, reproduced: paper.md
  - Running on a cluster: cluster.md
  - Performance: performance.md
  - Architecture: architecture.md
